# @package _global_
# Steer through a maze in which heading for the goal leads into a wall.
defaults:
  - override /model: mlp
  - override /algorithm: map_elites

problem:
  _target_: gaevo.problems.control.maze.Maze

default_generations: 300
