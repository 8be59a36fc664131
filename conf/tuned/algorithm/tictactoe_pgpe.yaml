# @package _global_
population: 128
algorithm:
  sigma: 0.025
  sigma_rate: 1.0
  restart_every: 300
  optimiser:
    learning_rate: 0.05
    weight_decay: 0.5
