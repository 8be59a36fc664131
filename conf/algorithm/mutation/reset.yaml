# Genes drawn afresh.
_target_: gaevo.operators.mutation.reset
rate: null         # the chance for each gene; null: 1 / genes
share: 1.0         # the chance that a child is mutated at all
span: [-1.0, 1.0]  # where genes with no bounds are drawn from
biases: true       # false leaves them alone
