# Changes of low rank to each layer, after EGGROLL. For networks of thousands of weights, and for pretrained ones.
defaults:
  - optimiser: auto
  - _self_

_target_: gaevo.algorithms.low_rank_es.LowRankES
sigma: auto          # auto: for each layer, from the size of its weights
rank: 1              # of each individual's change to a matrix
half_life: null      # steps shrink as 1 / (1 + generation / half_life); null: they do not
restart_every: null  # generations
