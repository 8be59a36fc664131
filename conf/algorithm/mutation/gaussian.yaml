# Normal noise of a fixed strength.
_target_: gaevo.operators.mutation.gaussian
sigma: 0.02
rate: 1.0  # the chance for each gene
