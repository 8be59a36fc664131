# @package _global_
algorithm:
  crossover_rate: 1.0
