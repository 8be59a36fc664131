# @package _global_
algorithm:
  optimiser:
    learning_rate: 0.005
    weight_decay: 0.2
