# CMA-MAE: fills a grid as MAP-Elites does, with several CMA-ES that learn where it can be improved.
_target_: gaevo.algorithms.diversity.cma_mae.CmaMae
grid: null           # [low, high, cells] for each descriptor; null: about 400 cells over an environment's own ranges
baseline: null       # the score that adds nothing to the QD score, and where thresholds start; null: from the first scores
sigma: 0.5           # at an emitter's start, as a share of a gene's range if it has one
emitters: auto       # which share the population; auto: as many as have a child for each gene, from 32 to 90
learning_rate: 0.025 # of the thresholds: 0 seeks only the best score, and 1 leaves a cell as soon as it is filled
diagonal: auto       # true: learn only each gene's own scale; auto: above 200 genes
restart_every: null  # generations, after which an emitter restarts even if it has not converged; rounded up to tens
