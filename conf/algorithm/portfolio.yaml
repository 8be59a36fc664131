# Quasi-Newton descents, searches along the axes, and CMA-ES with restarts: for exact scores of real genes.
_target_: gaevo.algorithms.portfolio.Portfolio
overlap: false  # true: CMA-ES and the local searches share each generation; false: they take turns, to save evaluations
