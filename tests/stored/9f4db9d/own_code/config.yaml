choices:
  algorithm: snes
  init: auto
  model: everything.normed
  problem: custom
generations: 10
evaluations: null
time_limit: null
stop_at: null
patience: null
device: cpu
log_every: null
checkpoint_every: 30
quiet: false
problem:
  _target_: gaevo.problems.custom.Custom
  fitness:
    _target_: everything.distance_from_one
  maximise: null
  batched: true
  genes: null
  kind: real
  bounds: null
  inputs: null
  outputs: null
  noisy: null
  repeats: 16
model:
  _target_: everything.normed
algorithm:
  _target_: gaevo.algorithms.snes.SNES
  sigma: 0.2
  learning_rate: 1.0
  sigma_rate: null
  shared_noise: true
init:
  _target_: gaevo.operators.initialisation.auto
population: 12
seed: 0
validate_every: 10
compile: false
precision: float32
block: null
