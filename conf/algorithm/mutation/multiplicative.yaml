# Genes multiplied by a normal draw.
_target_: gaevo.operators.mutation.multiplicative
sigma: 2.0
rate: 0.05  # the chance for each gene
