# One cut in each layer's weights and in each layer's biases.
defaults: [one_point, _self_]
per: segment
