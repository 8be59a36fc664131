# @package _global_
# Differences alone converge sooner here, and a population that stalls is restarted.
algorithm:
  mutation:
    share: 0.0
