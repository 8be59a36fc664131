# @package _global_
# Exclusive or, the smallest task that needs a hidden layer.
defaults:
  - override /model: mlp

problem:
  _target_: gaevo.problems.xor.Xor

stop_at: 0.001
