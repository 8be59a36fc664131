choices:
  algorithm: classic_adder
  algorithm/crossover: one_point_per_role
  algorithm/mutation: reset_weights
  algorithm/selection: roulette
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
    _target_: gaevo.operators.selection.roulette
  crossover:
    _target_: gaevo.operators.crossover.one_point
    per: role
  mutation:
    _target_: gaevo.operators.mutation.reset
    rate: 0.05
    share: 0.3
    span:
    - -1.0
    - 1.0
    biases: false
  crossover_rate: 1.0
  twins: true
  mating_pool: null
  elites: 40
  elitism: archive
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
