choices:
  algorithm: cma_mae
  init: auto
  problem: custom
generations: 7
evaluations: null
env_steps: null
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
    _target_: stored_runs.described
  maximise: false
  batched: null
  numpy: null
  genes: 3
  kind: real
  bounds: null
  dtype: auto
  inputs: null
  outputs: null
  noisy: null
  repeats: 16
algorithm:
  part: cma_mae
  grid:
  - - -2
    - 2
    - 5
  baseline: null
  sigma: 0.5
  emitters: auto
  learning_rate: 0.01
  diagonal: auto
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
