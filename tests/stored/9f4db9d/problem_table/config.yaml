choices:
  algorithm: low_rank_es
  algorithm/optimiser: adamw
  init: auto
  model: mlp
  problem: table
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
  _target_: gaevo.problems.table.Table
  path: /tmp/tmpuvg4wt08/iris.csv
  data: null
  target: target
  task: null
  ignore: []
  numeric: []
  categorical: []
  extra: []
  validation: 0.15
  test: 0.2
  time: null
  group: null
  split_seed: 0
  missing: []
  decimal: null
  day_first: null
  sheet: null
  metric: null
  maximise: null
  batch: 64
  smoothing: 0.1
model:
  _target_: gaevo.models.mlp.perceptron
  hidden:
  - 4
  activation: relu
  output_activation: identity
  bias: true
algorithm:
  _target_: gaevo.algorithms.low_rank_es.LowRankES
  optimiser:
    _target_: gaevo.operators.optimisers.adamw
    learning_rate: 0.005
    weight_decay: 0.2
    beta1: 0.9
    beta2: 0.999
  sigma: 0.05
  half_life: null
  restart_every: null
init:
  _target_: gaevo.operators.initialisation.auto
population: 8
seed: 0
validate_every: 3
compile: false
precision: float32
block: null
