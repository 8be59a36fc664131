# The default genetic algorithm: the best survive, and children step along their differences.
defaults:
  - selection: truncation
  - crossover: auto
  - mutation: auto
  - _self_

_target_: gaevo.algorithms.genetic.GeneticAlgorithm
crossover_rate: 0.1   # the share of children that have two parents
twins: false          # true: each pair of parents has two complementary children
mating_pool: null     # select this many parents and use them in turn; null: select for each child
elites: 0.125         # a number of individuals, or below 1 a share of the population
elitism: survivors    # survivors are scored again when cases change; an archive keeps its scores
restart_after: null   # start afresh when this many generations improve the best fitness...
restart_gain: 0.5     # ...by less than this share of it
shared_noise: true    # false: draw for each gene of each child independently, which is slower
