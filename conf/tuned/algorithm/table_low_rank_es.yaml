# @package _global_
population: 128
algorithm:
  optimiser:
    weight_decay: 0.05
