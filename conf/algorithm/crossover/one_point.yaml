# One cut: the mother's genes before it, the father's after.
_target_: gaevo.operators.crossover.one_point
per: genome  # genome, segment, or role (one cut in all weights, one in all biases)
