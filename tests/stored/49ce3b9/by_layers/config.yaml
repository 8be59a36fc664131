choices:
  algorithm: low_rank_es
  algorithm/optimiser: auto
  init: auto
  model: everything.normed
  problem: custom
generations: 7
evaluations: null
time_limit: null
stop_at: null
patience: null
device: cpu
workers: 1
log_every: null
checkpoint_every: 30
quiet: true
problem:
  part: custom
  fitness:
    _target_: everything.distance_from_one
  maximise: false
  batched: null
  numpy: null
  genes: null
  kind: real
  bounds: null
  dtype: auto
  inputs: null
  outputs: null
  noisy: null
  repeats: 16
model:
  _target_: everything.normed
algorithm:
  part: low_rank_es
  optimiser:
    part: auto
    learning_rate: auto
    weight_decay: 0.0
    beta1: 0.9
    beta2: 0.999
  sigma: auto
  sigma_scale: 1.0
  step_scale: 1.0
  rank: 2
  half_life: auto
  restart_every: null
init:
  part: auto
start: null
default_generations: null
population: 8
islands: 1
migrate_every: 50
seed: 0
validate_every: 3
compile: auto
precision: float32
block: null
