# @package _global_
population: 1024
algorithm:
  sigma: 0.003
  optimiser:
    learning_rate: 0.002
