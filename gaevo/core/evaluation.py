"""What scoring returns, and the one place where a score becomes a cost."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from gaevo.core.answer import Evaluation
from gaevo.core.constraints import feasible_first
from gaevo.core.directions import described
from gaevo.core.errors import GaevoError
from gaevo.core.state import are_identical
from gaevo.core.tracing import is_compiling

Details = dict[str, Tensor]
"""An evaluation's constraints, descriptors and metrics, in the form that a checkpoint holds."""
TABLES = ("constraints", "descriptors")  # The details that have several numbers for each individual.


@dataclass(frozen=True, init=False)
class Measure:
    """A named score, and whether higher is better."""

    name: str
    maximise: bool

    def __init__(self, name: str, maximise: bool | None = None, *, maximize: bool | None = None) -> None:
        if (maximise is None) == (maximize is None):
            raise TypeError("a Measure needs one of maximise and maximize")
        vars(self).update(name=name, maximise=bool(maximise or maximize))

    @property
    def described(self) -> str:
        return described(self.name, self.maximise)

    def cost(self, scores: Tensor) -> Tensor:
        """Lower is better, and whatever is not finite, of either sign, is worst of all."""
        costs = -scores if self.maximise else scores
        if is_compiling():  # The compiler looks for NaN one number at a time.
            return costs.where(costs > -math.inf, math.inf)
        return costs.nan_to_num(math.inf, math.inf, math.inf)

    def flip(self, value: Any) -> Any:
        """A finite cost as the user's own score, or the other way round."""
        return 0 - value if self.maximise else value


def ranked_scores(evaluation: Evaluation, measures: Sequence[Measure]) -> Tensor:
    """The scores, in which those of the infeasible are worse than all others, by their violation."""
    if evaluation.constraints is None:
        return evaluation.score
    return flipped(feasible_first(flipped(evaluation.score, measures), evaluation.constraints), measures)


def are_alike(one: Evaluation, other: Evaluation) -> bool:
    """In every digit of their scores, constraints and descriptors. Metrics do not count, since one may be a time."""
    parts = [[x for x in (some.score, some.constraints, some.descriptors) if x is not None] for some in (one, other)]
    return len(parts[0]) == len(parts[1]) and are_identical(*parts)


def details_of(evaluation: Evaluation) -> Details:
    details = {f"metrics.{name}": values for name, values in (evaluation.metrics or {}).items()}
    return details | {name: table for name in TABLES if (table := getattr(evaluation, name)) is not None}


def with_details(scores: Tensor, details: Details) -> Evaluation:
    """On the device of the `scores`."""
    details = {name: values.to(scores.device) for name, values in details.items()}
    metrics = {name.removeprefix("metrics."): values for name, values in details.items() if name not in TABLES}
    return Evaluation(scores, details.get("constraints"), metrics or None, details.get("descriptors"))


def place_details(whole: Details, count: int, rows: Any, part: Details) -> None:
    """Write the `part` into those `rows` of `count`. Whoever gives none has NaN, but breaks no constraint."""
    for name, values in part.items():
        shape = values.shape[-1:] if name in TABLES else ()
        if name not in whole:
            whole[name] = values.new_full((count, *shape), 0 if name == "constraints" else math.nan)
        if whole[name].shape[1:] != shape:
            raise GaevoError(f"one individual has {whole[name].shape[1]} {name}, and another has {values.shape[-1]}.")
        whole[name][rows] = values.to(whole[name].device)


def joined(singles: Sequence[Evaluation], device: torch.device) -> Evaluation:
    """One evaluation, from those of single individuals."""
    details: Details = {}
    for row, single in enumerate(singles):
        place_details(details, len(singles), row, details_of(single))
    scores = torch.stack([torch.as_tensor(single.score, dtype=torch.float64) for single in singles])
    return with_details(scores.to(device), details)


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
