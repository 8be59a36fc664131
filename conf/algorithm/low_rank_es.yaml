# Rank-one changes to each layer, after EGGROLL. For networks of thousands to millions of weights.
defaults:
  - optimiser: adamw
  - _self_

_target_: gaevo.algorithms.low_rank_es.LowRankES
sigma: 0.05
half_life: null      # steps shrink as 1 / (1 + generation / half_life); null: they do not
restart_every: null  # generations
