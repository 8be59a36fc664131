choices:
  algorithm: low_rank_es
  algorithm/optimiser: adamw
  init: auto
  model: mlp
  problem: xor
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
  _target_: gaevo.problems.xor.Xor
model:
  _target_: gaevo.models.mlp.perceptron
  hidden:
  - 4
  activation: tanh
  output_activation: sigmoid
  bias: true
algorithm:
  _target_: gaevo.algorithms.low_rank_es.LowRankES
  optimiser:
    _target_: gaevo.operators.optimisers.adamw
    learning_rate: 0.02
    weight_decay: 0.0
    beta1: 0.9
    beta2: 0.999
  sigma: 0.05
  half_life: null
  restart_every: null
init:
  _target_: gaevo.operators.initialisation.auto
population: 44
seed: 0
validate_every: 3
compile: false
precision: float32
block: null
