# Separable natural evolution strategy: a step size for each gene, and little to tune.
_target_: gaevo.algorithms.snes.SNES
sigma: 0.2          # at the start
learning_rate: 1.0
sigma_rate: null    # null: (3 + ln genes) / (5 sqrt genes)
shared_noise: true  # false: draw for each gene of each individual independently, which is slower
