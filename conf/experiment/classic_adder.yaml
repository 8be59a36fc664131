# @package _global_
# The tutorial's adder: 4,000 networks, unscaled numbers, five pairs each.
defaults:
  - override /problem: adder
  - override /algorithm: classic_adder
  - override /init: uniform

problem:
  batch: 5
  fitness: closeness
  scale: 1
  edges: 0
  own_cases: true
model:
  output_activation: relu

population: 4000
default_generations: 1000
stop_at: null
