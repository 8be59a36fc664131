choices:
  algorithm: portfolio
  init: auto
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
    _target_: stored_runs.fenced
  maximise: false
  batched: null
  numpy: null
  genes: 3
  kind: real
  bounds:
  - 0
  - null
  dtype: float64
  inputs: null
  outputs: null
  noisy: null
  repeats: 16
algorithm:
  part: portfolio
  overlap: true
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
