# @package _global_
# One neuron learns to copy the first of its three inputs.
defaults:
  - override /model: mlp

problem:
  _target_: gaevo.problems.perceptron.Perceptron

stop_at: 0.001
