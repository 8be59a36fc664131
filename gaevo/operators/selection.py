"""Selection: from `costs` `[P]`, lower being better, the indices `[count]` of parents in random order."""

import math
from functools import cache

import torch
from torch import Tensor

from gaevo.core.constraints import feasible_only, in_own_units
from gaevo.core.draws import Draws
from gaevo.core.tracing import untraced
from gaevo.settings.kinds import Count, Fraction, Pressure


def truncation(costs: Tensor, count: int, *, share: Fraction, draws: Draws) -> Tensor:
    """Any of the cheapest `share`, with equal chance."""
    best = cheapest(costs, portion(share, len(costs)))
    return best.index_select(0, draws.integers(len(best), count))


def tournament(costs: Tensor, count: int, *, size: Count, draws: Draws) -> Tensor:
    """The cheapest of `size` distinct individuals; of all of them, if there are no more than that."""
    return _holders(costs, _spin(_tournament_wheel(len(costs), size, costs.device), count, draws), draws)


def rank(costs: Tensor, count: int, *, pressure: Pressure, draws: Draws) -> Tensor:
    """Chances that fall in a straight line from the cheapest, which gets `pressure` times its share."""
    weights = torch.linspace(pressure, 2 - pressure, len(costs), dtype=torch.float64, device=costs.device)
    return _holders(costs, _spin(weights.cumsum(0), count, draws), draws)


def roulette(costs: Tensor, count: int, *, draws: Draws) -> Tensor:
    """In proportion to fitness."""
    return _spin(_fitness_weights(costs).cumsum(0), count, draws)


def sus(costs: Tensor, count: int, *, draws: Draws) -> Tensor:
    """Stochastic universal sampling (Baker, 1987): one spin of a wheel with evenly spaced pointers."""
    pointers = (draws.permutation(count) + draws.pointers(count, 1).double()) / count
    return _under(_fitness_weights(costs).cumsum(0), pointers)


def cheapest(costs: Tensor, count: int) -> Tensor:
    """The indices of the `count` cheapest, in any order."""
    return costs.topk(count, largest=False, sorted=False).indices


def portion(share: float, total: int) -> int:
    """`share` of `total`, rounded up; the margin keeps 0.07 of 100 from becoming 8."""
    return math.ceil(share * total * (1 - 1e-12))


@cache  # None is ever dropped, since a CUDA graph may go on reading it.
@untraced()
def _tournament_wheel(population: int, size: int, device: torch.device) -> Tensor:
    """No tournament is held: rank r wins if it enters and no better one does."""
    enters = (size / torch.arange(population, 0, -1, dtype=torch.float64, device=device)).clamp(max=1)
    return 1 - (1 - enters).cumprod(0)


def _holders(costs: Tensor, ranks: Tensor, draws: Draws) -> Tensor:
    """Who has each of those `ranks`, from 0 for the lowest cost. Among equal costs it is any, with equal chance."""
    ordered, order = costs.sort(stable=True)
    first = torch.searchsorted(ordered, ordered)
    tied = torch.searchsorted(ordered, ordered, right=True).sub_(first).index_select(0, ranks)
    return order.index_select(
        0, draws.pointers(len(costs), len(ranks)).mul_(tied).long().add_(first.index_select(0, ranks))
    )


def _fitness_weights(costs: Tensor) -> Tensor:
    """How far each cost lies below zero, or below the worst finite cost if that is higher.

    So a maximised score that is never negative is its own weight. The infeasible count only if all are that.
    """
    feasible = feasible_only(costs, math.inf)
    costs = feasible.where(feasible.isfinite().any(), in_own_units(costs))
    costs, finite = costs.double(), costs.isfinite()
    weights = torch.where(finite, costs.where(finite, 0).max().clamp(min=0) - costs, 0)
    return torch.where(weights.sum() > 0, weights, finite | ~finite.any())


def _spin(edges: Tensor, count: int, draws: Draws) -> Tensor:
    return _under(edges, draws.pointers(len(edges), count).double())


def _under(edges: Tensor, pointers: Tensor) -> Tensor:
    """The slot under each pointer in [0, 1), on a wheel whose slots end at those `edges`."""
    return torch.searchsorted(edges[:-1].clone(), pointers * edges[-1], right=True)
