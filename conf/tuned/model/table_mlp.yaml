# @package _global_
model:
  hidden: [64]
