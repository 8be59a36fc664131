# The best of a few individuals drawn at random.
_target_: gaevo.operators.selection.tournament
size: 4
