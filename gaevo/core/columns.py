"""The columns of a history."""

FITNESS = ("best", "mean", "median", "worst", "total")
COLUMNS = ("generation", "evaluations", "seconds", "validation", *FITNESS, "non_finite")
"""Those that every history has."""
RESERVED = (*COLUMNS, "feasible", "violation", "objective")
"""No metric may have one of these names."""
