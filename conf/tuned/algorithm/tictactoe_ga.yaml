# @package _global_
algorithm:
  restart_after: 150
  restart_gain: 0.02
