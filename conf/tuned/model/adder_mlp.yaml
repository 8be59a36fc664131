# @package _global_
model:
  hidden: [8, 8]
