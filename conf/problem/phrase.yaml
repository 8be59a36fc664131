# @package _global_
# Evolve a string toward problem.text; each gene is a character.
problem:
  _target_: gaevo.problems.phrase.Phrase
  text: Endless forms most beautiful

stop_at: 1.0
default_generations: 100000
