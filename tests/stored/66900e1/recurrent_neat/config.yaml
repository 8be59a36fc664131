choices:
  algorithm: neat
  init: auto
  model: recurrent
  problem: cartpole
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
  part: cartpole
  batch: 2
  validation_episodes: 3
  test_episodes: 4
  velocities: true
model:
  part: recurrent
  hidden:
  - 3
  activation: tanh
  bias: true
algorithm:
  part: neat
  nodes: 2
  add_node: 0.1
  add_link: 0.5
  remove_node: 0.1
  remove_link: 0.3
  parsimony: 0.0
  sigma: 1.0
  crossover_rate: 0.75
  species: 5
  survival: 0.2
  stagnation: 15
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
