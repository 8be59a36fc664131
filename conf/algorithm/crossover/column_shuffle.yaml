# Each gene shuffled across the children on its own.
_target_: gaevo.operators.crossover.column_shuffle
