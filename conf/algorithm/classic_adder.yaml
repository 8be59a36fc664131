# The GA of experiment=classic_adder: roulette, two cuts, reset mutation, an archive.
defaults:
  - ga
  - override selection: roulette
  - override crossover: one_point_per_role
  - override mutation: reset_weights
  - _self_

crossover_rate: 1.0
twins: true
elites: 40
elitism: archive
shared_noise: false
