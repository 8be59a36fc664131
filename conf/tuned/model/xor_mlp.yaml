# @package _global_
model:
  hidden: [4]
  activation: tanh
  output_activation: sigmoid
