choices:
  algorithm: map_elites
  init: auto
  model: mlp
  problem: maze
generations: 7
evaluations: null
env_steps: null
time_limit: null
stop_at: null
patience: null
device: auto
workers: 1
log_every: null
checkpoint_every: 30
quiet: true
problem:
  part: maze
model:
  part: mlp
  hidden:
  - 3
  activation: tanh
  output_activation: identity
  bias: true
algorithm:
  part: map_elites
  grid:
  - - -1
    - 1
    - 4
  - - -1
    - 1
    - 4
  baseline: -1.5
  parents: fresh
  sigma: auto
  line: 0.4
init:
  part: auto
start: null
default_generations: null
population: 8
islands: 1
migrate_every: 50
seed: 0
validate_every: 3
compile: false
precision: float32
block: null
