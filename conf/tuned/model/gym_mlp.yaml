# @package _global_
model:
  hidden: auto
  activation: tanh
