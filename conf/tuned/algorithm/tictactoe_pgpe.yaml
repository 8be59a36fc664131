# @package _global_
algorithm:
  restart_every: 400
  optimiser:
    learning_rate: 0.05
    weight_decay: 0.5
