# CoSyNE: each gene is a subpopulation of its own. For small controllers.
_target_: gaevo.algorithms.cosyne.CoSyNE
tournament_size: 4
sigma: 0.1
mutation_rate: 0.3  # the chance for each gene of a child
