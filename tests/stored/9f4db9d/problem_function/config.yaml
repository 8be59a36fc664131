choices:
  algorithm: cma
  init: wide
  problem: function
generations: 7
evaluations: null
time_limit: null
stop_at: null
patience: null
device: auto
log_every: null
checkpoint_every: 30
quiet: true
problem:
  _target_: gaevo.problems.function.Function
  function: sphere
  dimensions: 10
  noise: 0.0
algorithm:
  _target_: gaevo.algorithms.cma.CMA
  sigma: 0.3
init:
  _target_: gaevo.operators.initialisation.uniform
  span:
  - -5.0
  - 5.0
population: 8
seed: 0
validate_every: 3
compile: false
precision: float32
block: null
