"""Individuals that are a shared centre plus a small description of how each differs from it."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import torch
from torch import Tensor

from gaevo.core.devices import block_floats
from gaevo.core.space import Segment, Space
from gaevo.core.tracing import is_transformed

Products = dict[int, tuple[Tensor, Tensor]]


def factor_sizes(space: Space, rank: int) -> list[int]:
    """Those of each segment's left and right factor in turn.

    A matrix changes by the product of its two. Anything else changes by the left one alone, gene for gene.
    """

    def sizes(segment: Segment) -> tuple[int, int]:
        rows = segment.shape[0] if len(segment.shape) > 1 else 0
        return (rank * rows, rank * segment.size // rows) if rows else (segment.size, 0)

    return [size for segment in space.segments for size in sizes(segment)]


def split_factors(space: Space, rank: int, factors: Tensor) -> list[tuple[Tensor, Tensor | None]]:
    """Each segment's, as views of `factors` `[count, numbers]`. Those of a matrix are `[count, rank, side]`."""
    pieces = factors.split_with_sizes(factor_sizes(space, rank), 1)
    return [
        (left.unflatten(1, (rank, -1)), right.unflatten(1, (rank, -1))) if right.shape[1] else (left, None)
        for left, right in zip(pieces[::2], pieces[1::2])
    ]


def summed_changes(space: Space, rank: int, factors: Tensor, weights: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """For each segment, two matrices whose product is the sum of the changes with these `weights` `[count]`."""
    for left, right in split_factors(space, rank, factors):
        if right is None:
            yield weights[None], left
        else:
            yield (left * weights[:, None, None]).flatten(0, 1).T, right.flatten(0, 1)


def add_changes(space: Space, rank: int, factors: Tensor, weights: Tensor, genome: Tensor) -> Tensor:
    """Add that sum to the `genome` in place, with no room taken for it."""
    for (left, right), piece in zip(summed_changes(space, rank, factors, weights), genome.split(space.sizes)):
        piece.view(len(left), -1).addmm_(left, right)
    return genome


class Change(NamedTuple):
    """One matrix of each individual: `centre` plus `left` `[P, rank, rows]`ᵀ times `right` `[P, rank, columns]`.

    The `centre` has the segment's own shape, in which all axes but the first make up the columns.
    """

    centre: Tensor
    left: Tensor
    right: Tensor
    products: Products

    def centre_times(self, inputs: Tensor) -> Tensor:
        """For inputs that everyone shares, this is worked out once for all the blocks of a generation."""
        if is_transformed():
            return self.centre @ inputs.to(self.centre.dtype)
        key = int(self.centre.storage_offset())
        if key not in self.products or self.products[key][0] is not inputs:
            self.products[key] = inputs, self.centre @ inputs.to(self.centre.dtype)
        return self.products[key][1]

    def written_out(self) -> Tensor:
        left, right = self.left.mT, self.right
        change = left * right if right.shape[-2] == 1 else left @ right
        return change.view(*left.shape[:-2], *self.centre.shape).add_(self.centre)


@dataclass
class LowRank:
    """Stands in for genomes `[P, genes]`, for a model that can do without the weights written out."""

    space: Space
    rank: int
    centre: Tensor
    factors: Tensor
    products: Products = field(default_factory=dict, repr=False)
    _views: list[Tensor | Change] | None = field(default=None, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.factors)

    def __getitem__(self, rows: slice | Tensor) -> "LowRank":
        return replace(self, factors=self.factors[rows])

    def __iter__(self) -> Iterator[Tensor]:
        """The genomes, of which only a few are in memory at a time."""
        at_once = max(1, block_floats(self.space.device) // self.space.size)
        for first in range(0, len(self), at_once):
            yield from self[first : first + at_once].written_out()

    @property
    def dtype(self) -> torch.dtype:
        return self.factors.dtype

    def views(self) -> list[Tensor | Change]:
        """As `Space.views`, with a `Change` for each matrix. An episode asks for them at every step."""
        if self._views is None:
            pieces = zip(self.space.views(self.centre[None]), split_factors(self.space, self.rank, self.factors))
            self._views = [
                centre + left if right is None else Change(centre[0], left, right, self.products)
                for centre, (left, right) in pieces
            ]
        return self._views

    def to(self, dtype: torch.dtype) -> "LowRank":
        return replace(self, centre=self.centre.to(dtype), factors=self.factors.to(dtype))

    def written_out(self) -> Tensor:
        if len(self) == 1 and self.space.is_large:
            return add_changes(self.space, self.rank, self.factors, self.factors.new_ones(1), self.centre.clone())[None]
        return torch.cat([x.written_out().flatten(1) if isinstance(x, Change) else x for x in self.views()], 1)


Individuals = Tensor | LowRank


def views_of(individuals: Individuals, space: Space) -> list[Tensor | Change]:
    return individuals.views() if isinstance(individuals, LowRank) else [*space.views(individuals)]


def as_genomes(individuals: Individuals) -> Tensor:
    return individuals.written_out() if isinstance(individuals, LowRank) else individuals


def squared_weights(individuals: Individuals, space: Space) -> Tensor:
    """`[P]`: the sum of each one's squared weights, without its biases."""
    totals = []
    for segment, view in zip(space.segments, views_of(individuals.to(torch.float32), space)):
        if isinstance(view, Change):
            centre, left, right, _ = view
            across = ((left @ centre.flatten(1)) * right).sum((1, 2))
            if left.shape[1] == 1:
                own = left.square().sum((1, 2)) * right.square().sum((1, 2))
            else:
                own = ((left @ left.mT) * (right @ right.mT)).sum((1, 2))
            totals.append(centre.square().sum() + 2 * across + own)
        elif segment.role == "weight":
            totals.append(view.flatten(1).square().sum(1))
    return sum(totals, torch.zeros(len(individuals), device=space.device))
