choices:
  algorithm: cma
  init: auto
  model: mlp
  problem: cartpole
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
  _target_: gaevo.problems.control.carts.CartPole
  batch: 2
  validation_episodes: 3
  test_episodes: 4
  velocities: true
model:
  _target_: gaevo.models.mlp.perceptron
  hidden:
  - 3
  activation: tanh
  output_activation: identity
  bias: true
algorithm:
  _target_: gaevo.algorithms.cma.CMA
  sigma: 0.3
init:
  _target_: gaevo.operators.initialisation.auto
population: 8
seed: 0
validate_every: 3
compile: false
precision: float32
block: null
