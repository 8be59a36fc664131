# Steps of one length, with momentum and a speed limit.
_target_: gaevo.operators.optimisers.clipup
learning_rate: 0.05
max_speed: null  # null: twice the learning rate
momentum: 0.9
