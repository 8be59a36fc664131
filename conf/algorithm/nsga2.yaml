# NSGA-II: for several objectives at once. It keeps the whole front of trade-offs.
defaults:
  - selection: binary_tournament
  - crossover: sbx
  - mutation: polynomial
  - _self_

_target_: gaevo.algorithms.nsga2.NSGA2
