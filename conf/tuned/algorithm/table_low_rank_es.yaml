# @package _global_
population: 128
algorithm:
  sigma: 0.02
  half_life: 400
  optimiser:
    learning_rate: 0.01
    weight_decay: 0.05
