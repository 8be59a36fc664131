# @package _global_
# Add two whole numbers from 0 to 99; solved when all 10,000 sums round right.
defaults:
  - override /model: mlp

problem:
  _target_: gaevo.problems.adder.Adder
  batch: 32
  fitness: squared_error  # or closeness: min(1, 1 / abs(error)), maximised
  scale: 99               # the network sees numbers divided by this
  edges: 0.2              # the share of draws set aside for 0 and 99, where errors are largest
  own_cases: false        # true: each individual meets different pairs, which is not a fair race

stop_at: 1.0
default_generations: 10000
