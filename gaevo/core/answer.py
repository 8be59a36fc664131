"""`Evaluation`, apart from the functions that work on it, so that a worker can return one without loading PyTorch."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class Evaluation(NamedTuple):
    """What a fitness function may return in place of a score. For a population, each field has a row for each one."""

    score: Any
    """`[P]`, or with several objectives `[P, objectives]`."""
    constraints: Any = None
    """`[P, count]`. An individual is feasible where all of its are at most 0."""
    metrics: Mapping[str, Any] | None = None
    """Other figures by name, `[P]` each. They are recorded, and steer nothing."""
    descriptors: Any = None
    """`[P, count]`: what kind of solution each one is. `map_elites` and `cma_mae` keep the best of each kind."""
    trained_weights: Any = None
    """For gaevo's own problems: weights that scoring trained for each genome, `[P, weights]`."""
    tallies: Mapping[str, Any] | None = None
    """For gaevo's own problems: float64 figures `[P, ...]` by name, which the run adds up, such as `env_steps`."""
