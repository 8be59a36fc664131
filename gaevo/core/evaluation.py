"""What scoring returns, and the one place where a score becomes a cost."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gaevo.core.tracing import is_compiling


class Measure(NamedTuple):
    """A named score, and whether higher is better."""

    name: str
    maximise: bool

    def cost(self, scores: Tensor) -> Tensor:
        """Lower is better, and whatever is not finite, of either sign, is worst of all."""
        costs = -scores if self.maximise else scores
        if is_compiling():  # The compiler looks for NaN one number at a time.
            return costs.where(costs > -math.inf, math.inf)
        return costs.nan_to_num(math.inf, math.inf, math.inf)

    def flip(self, value: Any) -> Any:
        """A finite cost as the user's own score, or the other way round."""
        return 0 - value if self.maximise else value


class Evaluation(NamedTuple):
    """What scoring found out about each of `P` genomes."""

    scores: Tensor
    """`[P]`, or with several objectives `[P, objectives]`."""
    trained_weights: Tensor | None = None
    """Weights that scoring trained for each genome, `[P, weights]`, or None."""


def costs_of(scores: Tensor, measures: Sequence[Measure]) -> Tensor:
    """Costs in the shape of the `scores`. A failure in one objective is a failure in all."""
    if len(measures) == 1:
        return measures[0].cost(scores)
    costs = torch.stack([measure.cost(column) for measure, column in zip(measures, scores.T)], 1)
    return costs.masked_fill(costs.isinf().any(1, keepdim=True), math.inf)


def flipped(values: Tensor, measures: Sequence[Measure]) -> Tensor:
    """Costs as scores, or scores as costs whose infinities keep their sign."""
    if len(measures) == 1:
        return measures[0].flip(values)
    return torch.stack([measure.flip(column) for measure, column in zip(measures, values.T)], 1)


def first_objective(costs: Tensor) -> Tensor:
    return costs if costs.dim() == 1 else costs[:, 0].contiguous()


def exact_mean(values: Tensor) -> Tensor:
    """The mean along the last axis, in float64, such that a perfect score is exactly that.

    CUDA divides by a Python number by multiplying with its reciprocal, and 49 × (1 / 49) is below 1.
    """
    totals = values.sum(-1, dtype=torch.float64) if values.is_floating_point() else values.sum(-1).double()
    return totals / totals.new_full((), values.shape[-1])
