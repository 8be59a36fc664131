# Weights from N(0, 1 / fan-in), biases at zero, bounded genes uniform; around your own module's.
_target_: gaevo.operators.initialisation.auto
