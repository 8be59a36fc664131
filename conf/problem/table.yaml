# @package _global_
# Predict a column of your own table: problem.path=FILE problem.target=COLUMN.
defaults:
  - /shared/table
  - _self_
  - override /model: mlp
  - override /algorithm: low_rank_es

problem:
  _target_: gaevo.problems.table.Table
  metric: null    # It picks the champion. null: squared error, accuracy, or d2 where classes are uneven
  steer: auto     # loss or metric; auto: the loss, unless the metric is your own
  smoothing: 0.0  # of the labels, in the loss

  # auto: as suits the table.
  batch: auto
  penalty: auto   # on squared weights
  tame: auto      # whether far-out inputs are drawn in

default_generations: auto
