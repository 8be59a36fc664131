# Stochastic universal sampling: roulette with evenly spaced pointers.
_target_: gaevo.operators.selection.sus
