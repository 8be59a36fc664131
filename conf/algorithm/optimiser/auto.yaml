# Adam; for a network of over 4 million weights, steps of the same length that need no memory.
_target_: gaevo.operators.optimisers.auto
learning_rate: auto  # auto: a share of sigma, which grows with the population
weight_decay: 0.0
beta1: 0.9
beta2: 0.999
