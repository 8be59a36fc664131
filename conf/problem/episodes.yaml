# @package _global_
# Your own simulator, as tensor code: problem.environment=my_module.MyEnvironment.
defaults:
  - override /model: mlp
  - override /algorithm: cma

problem:
  _target_: gaevo.problems.control.episodes.Episodes
  environment: null
  batch: 8  # episodes a generation, for each individual
  validation_episodes: 128
  test_episodes: 512

population: 64
default_generations: 200
