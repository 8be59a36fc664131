choices:
  algorithm: ars
  algorithm/optimiser: sgd
  init: auto
  model: mlp
  problem: gym
generations: 7
evaluations: null
env_steps: null
time_limit: null
stop_at: null
patience: null
device: auto
workers: auto
log_every: null
checkpoint_every: 30
quiet: true
problem:
  part: gym
  env: Pendulum-v1
  options:
    g: 5.0
  steps: 3
  normalise: true
  survival_bonus: auto
  batch: 2
  validation_episodes: 3
  test_episodes: 4
  legacy: false
model:
  part: mlp
  hidden:
  - 3
  activation: tanh
  output_activation: identity
  bias: true
algorithm:
  part: ars
  optimiser:
    part: sgd
    learning_rate: 0.02
  sigma: 0.03
  top: 0.5
  half_life: null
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
