# The father's genes between two cuts.
_target_: gaevo.operators.crossover.two_point
