# @package _global_
# The tutorial's perceptron: 100 genomes of three weights, 250 generations.
defaults:
  - override /problem: perceptron
  - override /algorithm: classic_perceptron
  - override /init: grid

population: 100
default_generations: 250
stop_at: null
validate_every: 1
