# Changes of low rank to each layer, after EGGROLL. For networks of thousands of weights, and for pretrained ones.
defaults:
  - optimiser: auto
  - _self_

_target_: gaevo.algorithms.low_rank_es.LowRankES
sigma: auto          # auto: for each layer, from the size of its weights
sigma_scale: 1.0     # multiplies sigma, and with it a learning rate of auto
step_scale: 1.0      # multiplies a learning rate of auto
rank: 1              # of each individual's change to a matrix
half_life: auto      # steps shrink as 1 / (1 + generation / half_life); auto: 600, if the learning rate is auto
restart_every: null  # generations
