# A multilayer perceptron.
_target_: gaevo.models.mlp.MLP
hidden: [32]
activation: relu
output_activation: identity
bias: true
