# @package _global_
# Your function may be rugged. gaevo's own problems keep one population, with which a sweep's runs stay in one batch.
algorithm:
  restarts: bipop
