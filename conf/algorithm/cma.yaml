# CMA-ES: learns how genes interact, and so needs few evaluations.
_target_: gaevo.algorithms.cma.CMA
sigma: 0.3       # at the start
restarts: plain  # plain: with the same population; bipop: with larger and smaller ones in turn
diagonal: auto   # true: learn only each gene's own scale, which suits thousands; auto: above 1,000 genes
