# In proportion to fitness.
_target_: gaevo.operators.selection.roulette
