# @package _global_
# Balance two poles on one cart for 100,000 steps; problem.velocities=false hides the velocities.
defaults:
  - override /model: recurrent
  - override /algorithm: cma

problem:
  _target_: gaevo.problems.control.double_pole.DoublePole
  velocities: true

stop_at: 100000
validate_every: 1
compile: true  # Without it, a test of 100,000 steps takes over a minute.
default_generations: 5000
