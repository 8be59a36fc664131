# @package _global_
algorithm:
  baseline: -1.5  # A little below the worst score, so that runs compare.
