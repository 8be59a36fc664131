# PGPE: follows a gradient estimated from mirrored pairs, and adapts each gene's step size.
defaults:
  - optimiser: adamw
  - _self_

_target_: gaevo.algorithms.pgpe.PGPE
sigma: 0.1           # at the start
sigma_rate: 0.1
half_life: null      # steps shrink as 1 / (1 + generation / half_life); null: they do not
restart_every: null  # generations
shared_noise: true   # false: draw for each gene of each individual independently, which is slower
