# @package _global_
model:
  hidden: [8]
  activation: tanh
