# @package _global_
algorithm:
  sigma: 0.025
  restart_every: 300
  optimiser:
    learning_rate: 0.05
    weight_decay: 0.5
