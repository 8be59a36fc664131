"""The search space: all that an algorithm knows of what it evolves."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Literal, NamedTuple

import torch
from torch import Tensor


class Segment(NamedTuple):
    """A named run of genes, such as one layer's weights `[outputs, inputs]`."""

    name: str
    shape: tuple[int, ...]
    role: Literal["weight", "bias", "gene"] = "gene"
    kind: Literal["real", "integer"] = "real"
    bounds: tuple[float, float] | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def reach(self, bounds: Sequence[float]) -> tuple[float, float]:
        """`bounds`, widened for integers so that rounding a uniform draw is fair to both ends."""
        margin = 0.5 if self.kind == "integer" else 0.0
        return bounds[0] - margin, bounds[1] + margin


class Space:
    """Genomes of `size` float32 genes on `device`, laid out segment after segment."""

    initialise: Callable[[int], Tensor]
    """Draws `[count, size]` starting genomes. The run sets it from the `init` settings."""

    def __init__(self, segments: Sequence[Segment], device: torch.device) -> None:
        self.segments = tuple(segments)
        self.device = device
        self.sizes = [segment.size for segment in segments]
        self.size = sum(self.sizes)
        self.bounded = any(segment.bounds for segment in segments)
        self.discrete = all(segment.kind == "integer" for segment in segments)

    def views(self, genomes: Tensor) -> list[Tensor]:
        """Each segment of `genomes` `[count, size]` as `[count, *shape]`, sharing their memory."""
        pieces = genomes.split_with_sizes(self.sizes, 1)
        return [piece.view(-1, *segment.shape) for piece, segment in zip(pieces, self.segments)]

    def per_gene(self, values: Sequence[float]) -> Tensor:
        """One value for each segment, spread over its genes: `[size]`."""
        return torch.cat([torch.full((n,), value, device=self.device) for n, value in zip(self.sizes, values)])

    def span(self, otherwise: Sequence[float]) -> tuple[Tensor, Tensor]:
        """Where uniform draws start and how wide they range, `[size]` each; `otherwise` if unbounded."""
        reaches = [segment.reach(segment.bounds or otherwise) for segment in self.segments]
        return self.per_gene([low for low, _ in reaches]), self.per_gene([high - low for low, high in reaches])

    def repair(self, genomes: Tensor) -> Tensor:
        """Round integer genes and clamp bounded ones, in place."""
        for segment, stop in zip(self.segments, accumulate(self.sizes)):
            if segment.kind == "integer":
                genomes[:, stop - segment.size : stop].round_()
            if segment.bounds:
                genomes[:, stop - segment.size : stop].clamp_(*segment.bounds)
        return genomes

    @cached_property
    def is_bias(self) -> Tensor:
        return self.per_gene([segment.role == "bias" for segment in self.segments])

    @cached_property
    def units(self) -> Tensor:
        """What a step of 1 means for each gene: 1, or for a bounded gene the width of its range."""
        return self.span([0, 1])[1].clamp(min=1e-30)

    def fold(self, points: Tensor) -> Tensor:
        """Genomes from `points`, which are in `units`, in place. Bounds act as mirrors.

        Clamping would leave a plateau beyond each bound, on which a strategy can lose its way.
        """
        if not self.bounded:
            return points
        for segment, genes in zip(self.segments, self.views(points.mul_(self.units))):
            if segment.bounds:
                low, high = segment.reach(segment.bounds)
                beyond = torch.remainder(genes - low, 2 * (high - low) or 1).sub_(high - low).abs_()
                genes.copy_(genes.where((genes >= low) & (genes <= high), high - beyond))
        return self.repair(points)
