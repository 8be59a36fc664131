choices:
  algorithm: ga
  init: auto
  problem: custom
  algorithm/crossover: auto
  algorithm/mutation: auto
  algorithm/selection: truncation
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
    _target_: stored_runs.fenced
  maximise: false
  batched: null
  numpy: null
  genes: 6
  kind: permutation
  bounds: null
  dtype: auto
  inputs: null
  outputs: null
  noisy: null
  repeats: 16
algorithm:
  part: ga
  selection:
    part: truncation
    share: 0.015625
  crossover:
    part: auto
    rate: 0.5
  mutation:
    part: auto
    scale:
    - 0.5
    - 1.0
    share: 0.25
    sigma:
    - 0.0001
    - 1.0
  crossover_rate: 0.1
  twins: false
  mating_pool: null
  elites: 1
  elitism: survivors
  restart_after: 23
  restart_gain: 0
  shared_noise: true
init:
  part: auto
start: null
default_generations: null
population: 128
islands: 1
migrate_every: 50
seed: 0
validate_every: auto
compile: auto
precision: float32
block: null
