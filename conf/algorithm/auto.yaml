# Chooses from the genes, the noise, the objectives and the budget. With any setting of the GA, it is the GA.
defaults:
  - selection: null
  - crossover: null
  - mutation: null
  - _self_

_target_: gaevo.algorithms.auto.choose
