# @package _global_
# Evolve the design of a network for your table; gradient descent finds its weights.
defaults:
  - /shared/table
  - _self_
  - override /algorithm: nsga2

problem:
  _target_: gaevo.problems.tune.problem.Tune

  # The search space. Equal ends fix a gene.
  depth: [1, 3]                   # integer: hidden layers
  width: [8, 128]                 # log-scaled: one for each layer
  activation: [relu, tanh, gelu]  # categorical; silu too
  learning_rate: [0.0003, 0.1]    # log-scaled
  weight_decay: [0.0001, 1.0]     # log-scaled
  dropout: [0.0, 0.5]
  select_columns: true            # a binary gene for each column

  folds: auto      # of cross-validation; auto: 5 for a small table; 1: the validation rows alone
  epochs: 20
  max_steps: 2000  # for a large table, this comes first
  batch: 64
  metric: null     # null: cross-entropy or squared error

population: 64
default_generations: auto
