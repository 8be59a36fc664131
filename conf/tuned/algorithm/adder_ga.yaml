# @package _global_
algorithm:
  crossover_rate: 0.2
  restart_after: 30
