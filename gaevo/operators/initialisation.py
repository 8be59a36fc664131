"""Initialisation: `count` starting genomes, `[count, genes]`."""

import math

import torch
from torch import Generator, Tensor

from gaevo.core.errors import GaevoError
from gaevo.core.space import Space
from gaevo.settings.kinds import NonNegative, Positive, Range

SPREAD = 0.3  # Of a population around a starting point, in a gene's own units or in 1 / sqrt(fan-in).
NEAREST = 0.001  # Half of it is nearer, down to this share of the spread, for a start that is good already.


def auto(count: int, *, space: Space, generator: Generator) -> Tensor:
    """Bounded genes uniform, weights from N(0, 1 / fan-in), biases at zero, and others from N(0, 1)."""
    if space.suggest:
        return space.suggest(count, generator)
    genomes = torch.zeros(count, space.size, device=space.device)
    for segment, genes in zip(space.segments, space.views(genomes)):
        if segment.bounds:
            genes.uniform_(*segment.reach(segment.bounds), generator=generator)
        elif segment.role != "bias":
            genes.normal_(0, math.prod(segment.shape[1:]) ** -0.5, generator=generator)
    return genomes


def normal(count: int, *, sigma: NonNegative, space: Space, generator: Generator) -> Tensor:
    return torch.randn(count, space.size, generator=generator, device=space.device).mul_(sigma)


def uniform(count: int, *, span: Range, space: Space, generator: Generator) -> Tensor:
    """Uniform within each gene's bounds, or within `span` where it has none."""
    start, width = space.span(span)
    return torch.rand(count, space.size, generator=generator, device=space.device).mul_(width).add_(start)


def grid(count: int, *, span: Range, step: Positive, space: Space, generator: Generator) -> Tensor:
    """Points of a grid, drawn without replacement until it is used up, and then from it afresh."""
    points, needed = round((span[1] - span[0]) / step), count * space.size
    if not 1 <= points <= 10**7:
        raise GaevoError(f"init.span and init.step make a grid of {points:,} points; use 1 to 10,000,000.")
    draws = torch.rand(math.ceil(needed / points), points, generator=generator, device=space.device)
    return (span[0] + step * draws.argsort(1).flatten()[:needed].double()).float().view(count, -1)


def around(points: Tensor, count: int, space: Space, generator: Generator) -> Tensor:
    """The first `count` of `points` as they are, and where those are too few, neighbours of each in turn."""
    genomes = points[torch.arange(count, device=space.device) % len(points)]
    spread = space.weight_scales if space.is_network else space.units_near(points[0])
    # Differences between individuals would never move a gene that is the same in all.
    shared = (points == points[0]).all(0)
    for first, rows in zip(range(1, count, 64), genomes[1:].split(64)):  # A few at a time, to save memory.
        draws = torch.rand(len(rows), 1, generator=generator, device=space.device)
        steps = torch.randn(rows.shape, generator=generator, device=space.device).mul_(spread)
        steps *= SPREAD * NEAREST ** (2 * draws - 1).clamp(min=0)
        if space.bounded:  # Rounded by chance, or short steps would never change an integer.
            dither = torch.rand(rows.shape, generator=generator, device=space.device)
            steps = (steps + dither).floor().where(space.is_integer, steps)
        is_new = torch.arange(first, first + len(rows), device=space.device)[:, None] >= len(points)
        rows += steps.mul_(is_new | shared)
    return space.repair(genomes)
