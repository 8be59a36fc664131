# Truncation to the better half.
defaults: [truncation, _self_]
share: 0.5
