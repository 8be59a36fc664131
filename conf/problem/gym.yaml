# @package _global_
# Any Gymnasium environment with vector observations: problem.env=Acrobot-v1.
defaults:
  - override /model: mlp
  - override /algorithm: cma

problem:
  _target_: gaevo.problems.control.gym.Gym
  env: CartPole-v1  # an id, or a function that makes the environment
  steps: null  # the longest episode; null: the environment's own limit
  batch: 2  # episodes a generation, for each individual
  validation_episodes: 32
  test_episodes: 100

population: 32
default_generations: 60
validate_every: 5
