"""A population that is made a few rows at a time."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from gaevo.core.tracing import materialised


class Offspring:
    """A recipe for individuals: `offspring[rows]` is `recipe(*(column[rows] for column in columns))`.

    Columns are tensors, such as random draws, or other offspring, with a row for each individual. Nothing is drawn
    when offspring are read, so a block can be bred and scored while it is in cache. Each read gives a new tensor, so a
    recipe may work in place on a column that is offspring, but never on one that is a tensor.
    """

    def __init__(self, recipe: Callable[..., Any], *columns: "Offspring | Tensor") -> None:
        self.recipe = recipe
        self.columns = columns

    def __len__(self) -> int:
        first = self.columns[0]
        return len(first) if isinstance(first, Offspring) else first.shape[0]

    def __getitem__(self, rows: slice) -> Tensor:
        return self.part(rows).make()

    def part(self, rows: slice) -> "Offspring":
        """The recipe for these rows alone."""
        return type(self)(self.recipe, *[c.part(rows) if isinstance(c, Offspring) else c[rows] for c in self.columns])

    def make(self, out: Tensor | None = None) -> Tensor:
        """Every row. They may be made in `out`, which is handed down from first column to first column."""
        made = [c.make(None if n else out) if isinstance(c, Offspring) else c for n, c in enumerate(self.columns)]
        return self.recipe(*made)

    def take(self, indices: Tensor) -> Any:
        """The rows at `indices`."""
        return self.recipe(*[c.take(indices) if isinstance(c, Offspring) else c[indices] for c in self.columns])


class _Picked(Offspring):
    def make(self, out: Tensor | None = None) -> Tensor:
        return self.recipe(self.columns[0], out)

    def take(self, indices: Tensor) -> Tensor:
        return self.recipe(self.columns[0][indices], None)  # type: ignore[index]


class _Joined(Offspring):
    """The rows of one, then those of another."""

    def __init__(self, first: Offspring, second: Offspring) -> None:
        super().__init__(torch.cat, first, second)
        self.first, self.second = first, second

    def __len__(self) -> int:
        return len(self.first) + len(self.second)

    def part(self, rows: slice) -> Offspring:
        start, stop, step = rows.indices(len(self))
        if step != 1:
            raise IndexError("offspring are read in runs of consecutive rows")
        seam = len(self.first)
        later = slice(max(start - seam, 0), max(stop - seam, 0))
        return join(self.first.part(slice(start, stop)), self.second.part(later))

    def make(self, out: Tensor | None = None) -> Tensor:
        return torch.cat([self.first.make(), self.second.make()], out=out)

    def take(self, indices: Tensor) -> Tensor:
        seam = len(self.first)
        early, late = self.first.take(indices.clamp(max=seam - 1)), self.second.take((indices - seam).clamp(min=0))
        return early.where((indices < seam)[:, None], late)


def join(first: Offspring, second: Offspring) -> Offspring:
    if len(first) and len(second):
        return _Joined(first, second)
    return first if len(first) else second


def as_offspring(genomes: Offspring | Tensor) -> Offspring:
    return genomes if isinstance(genomes, Offspring) else Offspring(torch.clone, genomes)


def pick(genomes: Tensor, indices: Tensor) -> Offspring:
    """The rows of `genomes` at `indices`."""
    return _Picked(lambda rows, out: torch.index_select(genomes, 0, rows, out=out), materialised(indices))
