# @package _global_
algorithm:
  sigma: 0.02
  half_life: 400
  optimiser:
    learning_rate: 0.01
