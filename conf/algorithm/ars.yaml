# Augmented random search: steps along the best of some mirrored pairs. For linear policies.
defaults:
  - optimiser: sgd
  - _self_

_target_: gaevo.algorithms.ars.ARS
sigma: 0.03
top: 0.5         # the share of the directions that make the step
half_life: null  # steps shrink as 1 / (1 + generation / half_life); null: they do not
