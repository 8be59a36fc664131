# Differential evolution: robust on rugged functions of a few dozen genes.
_target_: gaevo.algorithms.de.DifferentialEvolution
base: best           # whom a trial starts from: best, or random, which is slower and more thorough
scale: [0.5, 1.0]    # each generation's step is this many differences, drawn uniformly
crossover_rate: 0.7  # the chance that a gene comes from the step
