# Every gene at zero: for the centre of a strategy, on a network with no hidden layer.
_target_: gaevo.operators.initialisation.zeros
