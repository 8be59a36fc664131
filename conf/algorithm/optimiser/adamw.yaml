# Adam with decoupled weight decay.
_target_: gaevo.operators.optimisers.adamw
learning_rate: 0.02
weight_decay: 0.0
beta1: 0.9
beta2: 0.999
