# A step along the difference of two other parents.
_target_: gaevo.operators.mutation.difference
scale: [0.5, 1.0]     # each child's step is this many differences, drawn uniformly
share: 0.25           # the chance that a child gets normal noise too
sigma: [0.0001, 1.0]  # that noise's strength, drawn log-uniformly
