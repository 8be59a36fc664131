choices:
  algorithm: nsga2
  algorithm/crossover: sbx
  algorithm/mutation: polynomial
  algorithm/selection: binary_tournament
  init: auto
  problem: tune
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
  _target_: gaevo.problems.tune.problem.Tune
  path: /tmp/tmpdedepgaf/iris.csv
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
  depth:
  - 1
  - 3
  width:
  - 2
  - 6
  activation:
  - relu
  - tanh
  - gelu
  learning_rate:
  - 0.0003
  - 0.1
  weight_decay:
  - 0.0001
  - 1.0
  dropout:
  - 0.0
  - 0.5
  select_columns: true
  epochs: 1
  max_steps: 2000
  batch: 64
  metric: null
  maximise: null
algorithm:
  _target_: gaevo.algorithms.nsga2.NSGA2
  selection:
    _target_: gaevo.operators.selection.tournament
    size: 2
  crossover:
    _target_: gaevo.operators.crossover.sbx
    eta: 15
  mutation:
    _target_: gaevo.operators.mutation.polynomial
    eta: 20
    rate: null
init:
  _target_: gaevo.operators.initialisation.auto
start: null
default_generations: null
population: 8
seed: 0
validate_every: 3
compile: false
precision: float32
block: null
