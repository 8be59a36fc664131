choices:
  algorithm: pgpe
  algorithm/optimiser: adamw
  init: auto
  model: mlp
  problem: tictactoe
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
  _target_: gaevo.problems.tictactoe.problem.TicTacToe
  opponent: exact
  batch: 256
  loss_weight: 10
  risk_weight: 15
model:
  _target_: gaevo.models.mlp.perceptron
  hidden:
  - 3
  activation: relu
  output_activation: identity
  bias: true
algorithm:
  _target_: gaevo.algorithms.pgpe.PGPE
  optimiser:
    _target_: gaevo.operators.optimisers.adamw
    learning_rate: 0.05
    weight_decay: 0.5
    beta1: 0.9
    beta2: 0.999
  sigma: 0.025
  sigma_rate: 1.0
  half_life: null
  restart_every: 300
  shared_noise: true
init:
  _target_: gaevo.operators.initialisation.auto
population: 8
seed: 0
validate_every: 3
compile: false
precision: float32
block: null
