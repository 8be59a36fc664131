# Simulated binary crossover.
_target_: gaevo.operators.crossover.sbx
eta: 15  # larger keeps children nearer their parents
