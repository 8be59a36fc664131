choices:
  algorithm: de
  init: auto
  problem: custom
generations: 7
evaluations: null
time_limit: null
stop_at: null
patience: null
device: cpu
log_every: null
checkpoint_every: 30
quiet: true
problem:
  _target_: gaevo.problems.custom.Custom
  fitness:
    _target_: stored_runs.noisy
  maximise: false
  batched: false
  genes: 2
  kind: real
  bounds:
  - -2
  - 2
  inputs: null
  outputs: null
  noisy: null
  repeats: 16
algorithm:
  _target_: gaevo.algorithms.de.DifferentialEvolution
  base: best
  scale:
  - 0.5
  - 1.0
  crossover_rate: 0.7
init:
  _target_: gaevo.operators.initialisation.auto
start: null
default_generations: null
population: 8
seed: 0
validate_every: 3
compile: false
precision: float32
block: null
