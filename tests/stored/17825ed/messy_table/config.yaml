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
  part: table
  path: /tmp/messy/messy.csv
  data: null
  target: y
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
  missing:
  - '-200'
  decimal: null
  day_first: null
  sheet: null
  metric: null
  maximise: null
  batch: 64
  smoothing: 0.1
model:
  part: mlp
  hidden:
  - 2
  activation: relu
  output_activation: identity
  bias: true
algorithm:
  part: low_rank_es
  optimiser:
    part: adamw
    learning_rate: 0.005
    weight_decay: 0.2
    beta1: 0.9
    beta2: 0.999
  sigma: 0.05
  half_life: null
  restart_every: null
init:
  part: auto
start: null
default_generations: null
population: 4
islands: 1
migrate_every: 50
seed: 0
validate_every: auto
compile: auto
precision: float32
block: null
