# A multilayer perceptron.
_target_: gaevo.models.mlp.perceptron
hidden: [32]
activation: relu
output_activation: identity
bias: true
