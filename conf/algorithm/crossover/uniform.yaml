# Each gene from either parent.
_target_: gaevo.operators.crossover.uniform
rate: 0.5  # the chance of the father's
