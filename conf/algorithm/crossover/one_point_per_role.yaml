# One cut in the weights and one in the biases, as in the classic adder.
defaults: [one_point, _self_]
per: role
