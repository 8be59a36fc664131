# @package _global_
population: 1024
algorithm:
  sigma: 0.01
  half_life: 4000
  optimiser:
    learning_rate: 0.002
    weight_decay: 0.15
