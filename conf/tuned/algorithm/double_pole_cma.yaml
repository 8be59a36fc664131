# @package _global_
# Left to converge, it settles on a network that balances from the one start only (Igel, 2003).
algorithm:
  sigma: 0.5
  least_sigma: 0.1
  restart_every: 150
