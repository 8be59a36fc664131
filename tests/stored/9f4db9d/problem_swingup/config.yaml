choices:
  algorithm: pgpe
  algorithm/optimiser: adamw
  init: auto
  model: mlp
  problem: swingup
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
  _target_: gaevo.problems.control.carts.SwingUp
  batch: 2
  validation_episodes: 3
  test_episodes: 4
  hard: false
model:
  _target_: gaevo.models.mlp.perceptron
  hidden:
  - 3
  activation: tanh
  output_activation: identity
  bias: true
algorithm:
  _target_: gaevo.algorithms.pgpe.PGPE
  optimiser:
    _target_: gaevo.operators.optimisers.adamw
    learning_rate: 0.1
    weight_decay: 0.0
    beta1: 0.9
    beta2: 0.999
  sigma: 0.2
  sigma_rate: 0.1
  half_life: 500
  restart_every: null
  shared_noise: true
init:
  _target_: gaevo.operators.initialisation.auto
population: 8
seed: 0
validate_every: 3
compile: false
precision: float32
block: null
