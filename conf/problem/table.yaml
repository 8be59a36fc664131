# @package _global_
# Predict a column of your own table: problem.path=FILE problem.target=COLUMN.
defaults:
  - /shared/table
  - _self_
  - override /model: mlp
  - override /algorithm: low_rank_es

problem:
  _target_: gaevo.problems.table.Table
  metric: null    # null: a smooth loss steers, and accuracy or squared error picks the champion
  batch: 64
  smoothing: 0.1  # of the labels, in the smooth loss

default_generations: 1500
