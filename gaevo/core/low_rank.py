"""Individuals that are a shared centre plus a small description of how each differs from it."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from gaevo.core.space import Segment, Space
from gaevo.core.tracing import is_transformed


def factor_sizes(segment: Segment) -> tuple[int, int]:
    """A matrix changes by the outer product of two factors. Anything else changes by one, gene for gene."""
    return (segment.shape[0], segment.size // segment.shape[0]) if len(segment.shape) > 1 else (segment.size, 0)


def split_factors(space: Space, factors: Tensor) -> list[tuple[Tensor, Tensor | None]]:
    """The left and right factors of each segment, as views of `factors` `[count, numbers]`."""
    pieces = factors.split_with_sizes([size for segment in space.segments for size in factor_sizes(segment)], 1)
    return [(left, right if right.shape[1] else None) for left, right in zip(pieces[::2], pieces[1::2])]


@dataclass
class Change:
    """One segment of each individual: `centre` plus `left` `[P, outputs]` times `right` `[P, inputs]`."""

    centre: Tensor
    left: Tensor
    right: Tensor
    products: dict[int, tuple[Tensor, Tensor]] = field(repr=False)

    def centre_times(self, inputs: Tensor) -> Tensor:
        """For inputs that everyone shares, this is worked out once for all the blocks of a generation."""
        if is_transformed():
            return self.centre @ inputs.to(self.centre.dtype)
        key = int(self.centre.storage_offset())
        if key not in self.products or self.products[key][0] is not inputs:
            self.products[key] = inputs, self.centre @ inputs.to(self.centre.dtype)
        return self.products[key][1]


@dataclass
class LowRank:
    """Stands in for genomes `[P, genes]`, for a model that can do without the weights written out."""

    space: Space
    centre: Tensor
    factors: Tensor
    products: dict[int, tuple[Tensor, Tensor]]

    def __len__(self) -> int:
        return len(self.factors)

    def views(self) -> list[Tensor | Change]:
        """As `Space.views`, with a `Change` for each matrix."""
        pieces = zip(self.space.views(self.centre[None]), split_factors(self.space, self.factors))
        return [
            centre + left if right is None else Change(centre[0].flatten(1), left, right, self.products)
            for centre, (left, right) in pieces
        ]

    def to(self, dtype: torch.dtype) -> "LowRank":
        return LowRank(self.space, self.centre.to(dtype), self.factors.to(dtype), self.products)

    def written_out(self) -> Tensor:
        changes = [
            left if right is None else (left[:, :, None] * right[:, None]).flatten(1)
            for left, right in split_factors(self.space, self.factors)
        ]
        return torch.cat(changes, 1).add_(self.centre)


def squared_weights(individuals: Tensor | LowRank, space: Space) -> Tensor:
    """`[P]`: the sum of each one's squared weights, without its biases."""
    individuals = individuals.to(torch.float32)
    views = individuals.views() if isinstance(individuals, LowRank) else space.views(individuals)
    totals = []
    for segment, view in zip(space.segments, views):
        if isinstance(view, Change):
            across = ((view.left @ view.centre) * view.right).sum(1)
            totals.append(
                view.centre.square().sum() + 2 * across + view.left.square().sum(1) * view.right.square().sum(1)
            )
        elif segment.role == "weight":
            totals.append(view.flatten(1).square().sum(1))
    return sum(totals, torch.zeros(len(individuals), device=space.device))


def as_genomes(individuals: Tensor | LowRank) -> Tensor:
    return individuals.written_out() if isinstance(individuals, LowRank) else individuals
