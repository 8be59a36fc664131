# Chooses from the genes, the noise, the objectives and the budget. With any setting it is the GA, or for gym CMA-ES.
defaults:
  - selection: null
  - crossover: null
  - mutation: null
  - _self_

_target_: gaevo.algorithms.auto.choose
