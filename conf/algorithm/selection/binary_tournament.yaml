# The better of two.
defaults: [tournament, _self_]
size: 2
