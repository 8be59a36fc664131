# Order for a permutation, uniform elsewhere.
defaults:
  - uniform
  - _self_
_target_: gaevo.operators.crossover.auto
