# For permutations: a stretch of the mother's, and the rest in the father's order.
_target_: gaevo.operators.crossover.order
