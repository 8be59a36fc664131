# Linear ranking.
_target_: gaevo.operators.selection.rank
pressure: 2.0  # the best one's expected number of children, from 1 to 2
