# @package _global_
model:
  hidden: []
  bias: false  # The third input is always 1.
  output_activation: sigmoid
