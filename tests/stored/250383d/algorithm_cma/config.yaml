choices:
  algorithm: cma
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
  _target_: gaevo.algorithms.cma.CMA
  sigma: 0.3
init:
  _target_: gaevo.operators.initialisation.auto
start: null
default_generations: null
population: 44
seed: 0
validate_every: 3
compile: false
precision: float32
block: null
