choices:
  algorithm: nsga2
  algorithm/crossover: sbx
  algorithm/mutation: polynomial
  algorithm/selection: binary_tournament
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
    _target_: stored_runs.two_bowls
  maximise:
  - false
  - false
  batched: true
  genes: 2
  kind: real
  bounds: null
  inputs: null
  outputs: null
  noisy: null
  repeats: 16
algorithm:
  _target_: gaevo.algorithms.nsga2.NSGA2
  selection:
    _target_: gaevo.operators.selection.tournament
    size: 2
  crossover:
    _target_: gaevo.operators.crossover.sbx
    eta: 15
  mutation:
    _target_: gaevo.operators.mutation.polynomial
    eta: 20
    rate: null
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
