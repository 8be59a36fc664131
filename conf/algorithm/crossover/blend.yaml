# Each gene from between the parents' genes, or a little beyond (BLX-α).
_target_: gaevo.operators.crossover.blend
alpha: 0.5
