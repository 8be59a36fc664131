"""Initialisation: `count` starting genomes, `[count, genes]`."""

import math

import torch
from torch import Generator, Tensor

from gaevo.errors import GaevoError
from gaevo.settings.kinds import NonNegative, Positive, Range
from gaevo.space import Space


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
