# @package _global_
# Any Gymnasium environment: problem.env=Acrobot-v1.
defaults:
  - override /model: mlp
  - override /algorithm: auto

problem:
  _target_: gaevo.problems.control.gym.Gym
  env: CartPole-v1  # an id, or a function that makes the environment
  options: null  # keywords for gymnasium.make, or for that function
  steps: null  # the longest episode; null: the environment's own limit
  normalise: true  # by the mean and spread of all the observations so far
  survival_bonus: auto  # the reward for a step that only survives, which the fitness mostly leaves out
  descriptors: []  # for map_elites and cma_mae: the numbers of the observations whose means describe an episode
  batch: auto  # episodes a generation, for each individual; auto: more if they are short, and as the run goes on
  validation_episodes: auto  # auto: 16 to 200, by their length; in a very short run, fewer
  test_episodes: auto  # auto: 100, or as many as keep validation and the test within a fifth of all steps
  legacy: false  # true, in runs of earlier releases: scaling is measured once, and steps lifts no limit

workers: auto
default_generations: auto  # as many steps as 100 whole episodes for each weight, and at most 9 million
