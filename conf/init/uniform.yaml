# Every gene uniform within its bounds, or within a span.
_target_: gaevo.operators.initialisation.uniform
span: [-1.0, 1.0]
