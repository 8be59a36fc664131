# Any of the best few, with equal chance.
_target_: gaevo.operators.selection.truncation
share: 0.125
