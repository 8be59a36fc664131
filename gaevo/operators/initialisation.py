"""Initialisation: `count` starting genomes, `[count, genes]`."""

import math

import torch
from torch import Tensor

from gaevo.core.draws import Draws
from gaevo.core.errors import GaevoError
from gaevo.core.space import Space
from gaevo.settings.kinds import NonNegative, Positive, Range

SPREAD = 0.3  # Of a population around a starting point, in a gene's own units or in 1 / sqrt(fan-in).
NEAREST = 0.001  # Half of it is nearer, down to this share of the spread, for a start that is good already.


def auto(count: int, *, space: Space, draws: Draws) -> Tensor:
    """Bounded genes uniform, weights from N(0, 1 / fan-in), biases at zero, and others from N(0, 1)."""
    if space.suggest:
        return space.suggest(count, draws)
    if space.all_bounded:
        return uniform(count, span=[0, 1], space=space, draws=draws)
    sigmas = [0.0 if segment.role == "bias" else math.prod(segment.shape[1:]) ** -0.5 for segment in space.segments]
    genomes = draws.normal(count, space.size).mul_(space.per_gene(sigmas)).add_(0)  # Adding 0 turns -0 into 0.
    if space.output_gain != 1:
        last = max(n for n, segment in enumerate(space.segments) if segment.role == "weight")
        genomes *= space.per_gene([space.output_gain if n == last else 1 for n in range(len(sigmas))])
    if space.bounded:
        nearest = torch.zeros_like(space.low).clamp(space.low, space.high)  # To zero, for a gene with one bound.
        genomes = space.fold((nearest + genomes * space.units_near(nearest)) / space.units)
        return uniform(count, span=[0, 1], space=space, draws=draws).where(space.is_bounded, genomes)
    return genomes


def zeros(count: int, *, space: Space) -> Tensor:
    return torch.zeros(count, space.size, dtype=space.dtype, device=space.device)


def normal(count: int, *, sigma: NonNegative, space: Space, draws: Draws) -> Tensor:
    return draws.normal(count, space.size).mul_(sigma)


def uniform(count: int, *, span: Range, space: Space, draws: Draws) -> Tensor:
    """Uniform within each gene's bounds, or within `span` where it has none."""
    start, width = space.span(span)
    return draws.uniform(count, space.size).mul_(width).add_(start)


def grid(count: int, *, span: Range, step: Positive, space: Space, draws: Draws) -> Tensor:
    """Points of a grid, drawn without replacement until it is used up, and then from it afresh."""
    points, needed = round((span[1] - span[0]) / step), count * space.size
    if not 1 <= points <= 10**7:
        raise GaevoError(f"init.span and init.step make a grid of {points:,} points; use 1 to 10,000,000.")
    shuffles = draws.uniform(math.ceil(needed / points), points).argsort(dim=1, stable=True)
    return (span[0] + step * shuffles.flatten()[:needed].double()).to(space.dtype).view(count, -1)


def around(points: Tensor, count: int, space: Space, draws: Draws) -> Tensor:
    """The first `count` of `points` as they are, and where those are too few, neighbours of each in turn."""
    if count == 1 and space.is_large:
        return points[:1]
    genomes = points[torch.arange(count, device=space.device) % len(points)]
    spread = space.weight_scales if space.is_network else space.units_near(points[0])
    # Differences between individuals would never move a gene that is the same in all.
    shared = (points == points[0]).all(0)
    at_once = max(1, 2**18 // space.size)  # A few at a time, to save memory.
    for first in range(1, count, at_once):
        rows = genomes[first : first + at_once]
        steps = draws.normal(*rows.shape).mul_(spread)
        steps *= SPREAD * NEAREST ** (2 * draws.uniform(len(rows), 1) - 1).clamp(min=0)
        if space.bounded:  # Rounded by chance, or short steps would never change an integer.
            steps = (steps + draws.uniform(*rows.shape)).floor().where(space.is_integer, steps)
        is_new = torch.arange(first, first + len(rows), device=space.device)[:, None] >= len(points)
        rows += steps.mul_((is_new | shared) & space.free_genes(rows))
    return space.repair(genomes)
