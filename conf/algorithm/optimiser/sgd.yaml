# Plain steps, in proportion to the gradient.
_target_: gaevo.operators.optimisers.sgd
learning_rate: 0.02
