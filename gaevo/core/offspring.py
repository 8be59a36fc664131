"""A population that is made a few rows at a time."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


class Offspring:
    """A recipe for individuals: `offspring[rows]` is `recipe(*(column[rows] for column in columns))`.

    Columns are tensors, such as random draws, or other broods, with a row for each individual.
    Nothing is drawn when a offspring is read, so a block can be bred and scored while it is in cache,
    and the two compile as one graph. Each read gives a new tensor, so a recipe may work in place
    on a column that is a offspring, but never on one that is a tensor.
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

    def make(self, room: Tensor | None = None) -> Tensor:
        """Every row. They may be made in `room`, which is handed down from first column to first column."""
        made = [c.make(None if n else room) if isinstance(c, Offspring) else c for n, c in enumerate(self.columns)]
        return self.recipe(*made)

    def take(self, indices: Tensor) -> Any:
        """The rows at `indices`, once the whole offspring has been made."""
        return self.recipe(*[c.take(indices) if isinstance(c, Offspring) else c[indices] for c in self.columns])

    def store(self) -> None:
        """Make only what the algorithm keeps, for rows that another rank scores."""
        for column in self.columns:
            if isinstance(column, Offspring):
                column.store()


class _Picked(Offspring):
    def make(self, room: Tensor | None = None) -> Tensor:
        return self.recipe(self.columns[0], room)

    def take(self, indices: Tensor) -> Tensor:
        return self.recipe(self.columns[0][indices], None)  # type: ignore[index]


class _Stored(Offspring):
    def make(self, room: Tensor | None = None) -> Tensor:
        offspring, store = self.columns
        assert isinstance(offspring, Offspring) and isinstance(store, Tensor)
        block = offspring.make(None if torch.compiler.is_compiling() else store)
        if block is not store:
            store.copy_(block)
        return block

    def take(self, indices: Tensor) -> Tensor:
        return self.columns[1][indices]  # type: ignore[index]

    def store(self) -> None:
        self.make()


class _Joined(Offspring):
    """The rows of one offspring, then those of another."""

    def __init__(self, first: Offspring, second: Offspring) -> None:
        super().__init__(torch.cat, first, second)
        self.first, self.second = first, second

    def __len__(self) -> int:
        return len(self.first) + len(self.second)

    def part(self, rows: slice) -> Offspring:
        start, stop, step = rows.indices(len(self))
        if step != 1:
            raise IndexError("a offspring is read in runs of consecutive rows")
        seam = len(self.first)
        later = slice(max(start - seam, 0), max(stop - seam, 0))
        return join(self.first.part(slice(start, stop)), self.second.part(later))

    def make(self, room: Tensor | None = None) -> Tensor:
        return torch.cat([self.first.make(), self.second.make()], out=room)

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
    return _Picked(lambda rows, room: torch.index_select(genomes, 0, rows, out=room), indices)


def stored(offspring: Offspring, store: Tensor) -> Offspring:
    """The same offspring, which also leaves each row that is read in `store`."""
    return _Stored(offspring.recipe, offspring, store)
