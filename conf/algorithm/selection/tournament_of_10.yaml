# Tournaments of ten, as in the classic perceptron.
defaults: [tournament, _self_]
size: 10
