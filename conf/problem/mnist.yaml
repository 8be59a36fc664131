# @package _global_
# Classify images: problem.path is a folder with the four IDX files of MNIST or Fashion-MNIST.
defaults:
  - override /model: mlp
  - override /algorithm: low_rank_es

problem:
  _target_: gaevo.problems.mnist.Mnist
  path: null
  batch: auto     # auto: 128, and 32 for a convolutional network
  whitening: 0.4  # 0 only centres and scales the pixels; 1 evens out their strong components fully

default_generations: 10000
validate_every: 100
