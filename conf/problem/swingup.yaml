# @package _global_
# Swing a hanging pole up and balance it; problem.hard=true starts anywhere.
defaults:
  - override /model: mlp
  - override /algorithm: pgpe

problem:
  _target_: gaevo.problems.control.carts.SwingUp
  hard: false
  batch: 16  # episodes a generation, for each individual
  validation_episodes: 1000
  test_episodes: 2000

population: 128
default_generations: 1000
validate_every: 25
