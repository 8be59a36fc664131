choices:
  algorithm: classic_perceptron
  algorithm/crossover: column_shuffle
  algorithm/mutation: multiplicative
  algorithm/selection: tournament_of_10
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
    _target_: gaevo.operators.selection.tournament
    size: 10
  crossover:
    _target_: gaevo.operators.crossover.column_shuffle
  mutation:
    _target_: gaevo.operators.mutation.multiplicative
    sigma: 2.0
    rate: 0.05
  crossover_rate: 0.8
  twins: false
  mating_pool: 20
  elites: 0
  elitism: survivors
  restart_after: null
  restart_gain: 0.5
  shared_noise: false
init:
  _target_: gaevo.operators.initialisation.auto
population: 44
seed: 0
validate_every: 3
compile: false
precision: float32
block: null
