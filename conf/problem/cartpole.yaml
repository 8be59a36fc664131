# @package _global_
# Balance a pole on a cart for 500 steps, as in Gymnasium's CartPole-v1.
defaults:
  - override /model: mlp
  - override /algorithm: cma

problem:
  _target_: gaevo.problems.control.carts.CartPole
  velocities: true  # false hides them, which calls for model=recurrent
  batch: 8  # episodes a generation, for each individual
  validation_episodes: 1000
  test_episodes: 1000

population: 128
stop_at: 500
default_generations: 500
