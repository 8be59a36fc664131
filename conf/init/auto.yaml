# Weights from N(0, 1 / fan-in), biases at zero, bounded genes uniform; your own module's, as they are.
_target_: gaevo.operators.initialisation.auto
