# @package _global_
# Minimise a standard test function, in any number of dimensions.
defaults:
  - override /algorithm: cma
  - override /init: wide

problem:
  _target_: gaevo.problems.function.Function
  function: sphere  # sphere, ellipsoid, rosenbrock, rastrigin or ackley
  dimensions: 10
  noise: 0.0        # the standard deviation of each measurement's error

default_generations: 10000
