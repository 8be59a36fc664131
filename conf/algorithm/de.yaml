# Differential evolution that adapts its rates (L-SHADE): robust on rugged functions of a few dozen genes.
_target_: gaevo.algorithms.de.DifferentialEvolution
base: pbest           # where a trial starts: pbest, on the way to one of the leaders; best; or random
scale: null           # [low, high]: each generation's step is this many differences; null: adapt it
crossover_rate: null  # the chance that a gene comes from the step; null: adapt it
shrink: true          # with a fitness function and a limit on evaluations, end with a population of 4
