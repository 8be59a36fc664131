# @package _global_
algorithm:
  restart_after: 30
