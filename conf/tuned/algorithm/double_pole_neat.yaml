# @package _global_
# Compiled episodes work out every node that a network may have.
algorithm:
  nodes: 6
