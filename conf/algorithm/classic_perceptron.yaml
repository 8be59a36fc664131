# The GA of experiment=classic_perceptron: tournaments, column shuffle, multiplicative mutation.
defaults:
  - ga
  - override selection: tournament_of_10
  - override crossover: column_shuffle
  - override mutation: multiplicative
  - _self_

mating_pool: 20
crossover_rate: 0.8  # The first fifth of the children are the winners themselves.
elites: 0
shared_noise: false
