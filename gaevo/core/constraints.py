"""Feasible first, and then by violation (Deb, 2000), as one number that every algorithm can rank and keep.

The cost of an infeasible individual lies in a narrow band above all others, at a place that follows from its violation.
It does not depend on the rest of the population, so it still holds in a later generation.
"""

from typing import Any

import torch
from torch import Tensor

INFEASIBLE = 2.0**900  # Where the band begins. A sum of such costs is still finite.
OCTAVE = 2.0**885  # What doubling a violation adds to its cost.
OCTAVES = 1100  # A float64 has fewer than this many on either side of 1.


def violation_of(constraints: Tensor) -> Tensor:
    """`[P]`, from `constraints` `[P, count]`: the sum of those above zero."""
    return constraints.clamp(min=0).sum(-1)


def feasible_first(costs: Tensor, constraints: Tensor) -> Tensor:
    """`costs` `[P]` or `[P, objectives]`, in which an infeasible individual has its violation's cost throughout."""
    violation = violation_of(constraints.double()).view(-1, *[1] * (costs.dim() - 1))
    in_band = INFEASIBLE + OCTAVE * (OCTAVES + violation.log2().clamp(max=OCTAVES))
    below_band = costs.double().clamp(max=INFEASIBLE / 2).where(costs.isfinite(), costs)
    return torch.where(violation == 0, below_band, in_band)


def is_infeasible(cost: Any) -> Any:
    """For a number, an array or a tensor."""
    return (cost >= INFEASIBLE) & (cost <= INFEASIBLE + 2 * OCTAVES * OCTAVE)


def violation_in(costs: Tensor) -> Tensor:
    """The violation that each of these costs stands for, to 11 digits."""
    return ((costs.double() - INFEASIBLE) / OCTAVE - OCTAVES).exp2().where(is_infeasible(costs.double()), 0)


def in_own_units(costs: Tensor) -> Tensor:
    """With the violation in place of each infeasible one's cost. Differences mean something only between two alike."""
    return costs.where(~is_infeasible(costs), violation_in(costs)) if costs.dtype == torch.float64 else costs


def are_both_or_neither_feasible(costs: Tensor, others: Tensor) -> Tensor:
    return is_infeasible(costs.double()) == is_infeasible(others.double())


def feasible_only(costs: Tensor, otherwise: float) -> Tensor:
    """For showing to the user, to whom the band would mean nothing."""
    return costs.masked_fill(is_infeasible(costs), otherwise) if costs.dtype == torch.float64 else costs
