# Normal noise whose strength is inherited and evolves.
_target_: gaevo.operators.mutation.self_adaptive
sigma: 0.1  # the strength at the start
tau: null   # how fast it changes; null: 1 / sqrt(genes)
