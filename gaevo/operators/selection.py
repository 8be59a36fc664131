"""Selection: from `costs` `[P]`, lower being better, the indices `[count]` of parents in random order."""

import math

import torch
from torch import Tensor

from gaevo.core.draws import Draws
from gaevo.settings.kinds import Count, Fraction, Pressure


def truncation(costs: Tensor, count: int, *, share: Fraction, draws: Draws) -> Tensor:
    """Any of the cheapest `share`, with equal chance."""
    best = cheapest(costs, portion(share, len(costs)))
    return best.index_select(0, draws.integers(len(best), count))


def tournament(costs: Tensor, count: int, *, size: Count, draws: Draws) -> Tensor:
    """The cheapest of `size` distinct individuals; of all of them, if there are no more than that."""
    # No tournament is held: rank r wins if it enters and no better one does.
    rivals = torch.arange(len(costs), 0, -1, dtype=torch.float64, device=costs.device)
    enters = (size / rivals).clamp(max=1)
    no_better = torch.cat([enters.new_ones(1), (1 - enters[:-1]).cumprod(0)])
    return _ranking(costs, draws)[_spin(enters * no_better, count, draws)]


def rank(costs: Tensor, count: int, *, pressure: Pressure, draws: Draws) -> Tensor:
    """Chances that fall in a straight line from the cheapest, which gets `pressure` times its share."""
    weights = torch.linspace(pressure, 2 - pressure, len(costs), dtype=torch.float64, device=costs.device)
    return _ranking(costs, draws)[_spin(weights, count, draws)]


def roulette(costs: Tensor, count: int, *, draws: Draws) -> Tensor:
    """In proportion to fitness."""
    return _spin(_fitness_weights(costs), count, draws)


def sus(costs: Tensor, count: int, *, draws: Draws) -> Tensor:
    """Stochastic universal sampling (Baker, 1987): one spin of a wheel with evenly spaced pointers."""
    return _under(_fitness_weights(costs), (draws.permutation(count) + draws.precise_uniform(1)) / count)


def cheapest(costs: Tensor, count: int) -> Tensor:
    """The indices of the `count` cheapest, in any order."""
    return costs.topk(count, largest=False, sorted=False).indices


def portion(share: float, total: int) -> int:
    """`share` of `total`, rounded up; the margin keeps 0.07 of 100 from becoming 8."""
    return math.ceil(share * total * (1 - 1e-12))


def _ranking(costs: Tensor, draws: Draws) -> Tensor:
    """Indices from lowest cost to highest, with ties in random order."""
    shuffle = draws.permutation(len(costs))
    return shuffle[costs[shuffle].argsort(stable=True)]


def _fitness_weights(costs: Tensor) -> Tensor:
    """How far each cost lies below zero, or below the worst finite cost if that is higher.

    So a maximised score that is never negative is its own weight.
    """
    costs, finite = costs.double(), costs.isfinite()
    weights = torch.where(finite, costs.where(finite, 0).max().clamp(min=0) - costs, 0)
    return torch.where(weights.sum() > 0, weights, finite | ~finite.any())


def _spin(weights: Tensor, count: int, draws: Draws) -> Tensor:
    return _under(weights, draws.precise_uniform(count))


def _under(weights: Tensor, pointers: Tensor) -> Tensor:
    """The slot of the wheel under each pointer in [0, 1)."""
    edges = weights.cumsum(0)
    return torch.searchsorted(edges[:-1], pointers * edges[-1], right=True)
