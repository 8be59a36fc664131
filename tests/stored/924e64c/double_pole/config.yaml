choices:
  algorithm: cma
  init: auto
  model: recurrent
  problem: double_pole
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
  part: double_pole
  velocities: false
model:
  part: recurrent
  hidden:
  - 2
  activation: tanh
  bias: false
algorithm:
  part: cma
  sigma: 0.5
  restarts: plain
  diagonal: auto
  least_sigma: 0.1
  restart_every: 150
  average: false
  settle_after: null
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
