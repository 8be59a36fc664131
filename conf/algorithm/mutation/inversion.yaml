# Reverse the genes between two places.
_target_: gaevo.operators.mutation.inversion
