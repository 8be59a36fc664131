# Reset of a few weights in some children, as in the classic adder.
defaults: [reset, _self_]
rate: 0.05
share: 0.3
biases: false
