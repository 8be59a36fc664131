# A few genes move, mostly a little, in proportion to their range.
_target_: gaevo.operators.mutation.polynomial
eta: 20     # higher: smaller steps
rate: null  # the chance for each gene; null: 1 / genes
