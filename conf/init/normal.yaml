# Every gene from one normal distribution.
_target_: gaevo.operators.initialisation.normal
sigma: 0.1
