# A perceptron whose first hidden layer remembers, for episodes.
_target_: gaevo.models.recurrent.Recurrent
hidden: [8]
activation: tanh
bias: true
