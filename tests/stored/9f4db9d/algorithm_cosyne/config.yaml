choices:
  algorithm: cosyne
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
  _target_: gaevo.algorithms.cosyne.CoSyNE
  tournament_size: 4
  sigma: 0.1
  mutation_rate: 0.3
init:
  _target_: gaevo.operators.initialisation.auto
population: 44
seed: 0
validate_every: 3
compile: false
precision: float32
block: null
