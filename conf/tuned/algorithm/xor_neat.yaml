# @package _global_
validate_every: 1
