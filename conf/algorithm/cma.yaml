# CMA-ES: learns how genes interact, and so needs few evaluations.
_target_: gaevo.algorithms.cma.CMA
sigma: 0.3       # at the start
restarts: plain  # plain: with the same population; bipop: with larger and smaller ones in turn
diagonal: auto   # true: learn only each gene's own scale, which suits thousands; auto: above 1,000 genes
least_sigma: 0.0     # a floor under the steps' root mean square, which keeps it exploring
restart_every: null  # generations, after which it restarts even if it has not converged; rounded up to tens
average: false       # true: validate the centre's recent average too, in which noise cancels
settle_after: null   # generations, after which it keeps its shape and follows the mean score, as ARS does
