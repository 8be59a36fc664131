# @package _global_
# The task is the same in a mirror, and so is a network of tanh units with no biases (Igel, 2003).
model:
  hidden: [2]
  activation: tanh
  bias: false
