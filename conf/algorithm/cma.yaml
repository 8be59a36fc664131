# CMA-ES: learns how genes interact. The fewest evaluations, up to a few hundred genes.
_target_: gaevo.algorithms.cma.CMA
sigma: 0.3  # at the start
