# Every gene a different point of a grid, as in the classic perceptron.
_target_: gaevo.operators.initialisation.grid
span: [-15.0, 15.0]  # the upper end is left out
step: 0.01
