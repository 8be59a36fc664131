# @package _global_
algorithm:
  sigma: 0.2
  half_life: 500
  optimiser:
    learning_rate: 0.1
