choices:
  algorithm: ga
  algorithm/crossover: uniform
  algorithm/mutation: self_adaptive
  algorithm/selection: truncation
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
  _target_: gaevo.algorithms.genetic.GeneticAlgorithm
  selection:
    _target_: gaevo.operators.selection.truncation
    share: 0.125
  crossover:
    _target_: gaevo.operators.crossover.uniform
    rate: 0.5
  mutation:
    _target_: gaevo.operators.mutation.self_adaptive
    sigma: 0.1
    tau: null
  crossover_rate: 0.1
  twins: false
  mating_pool: null
  elites: 0.125
  elitism: survivors
  restart_after: 5
  restart_gain: 0.5
  shared_noise: true
init:
  _target_: gaevo.operators.initialisation.auto
population: 8
seed: 0
validate_every: 3
compile: false
precision: float32
block: null
