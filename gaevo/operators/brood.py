"""A population that is made a few rows at a time."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


class Brood:
    """A recipe for individuals: `brood[rows]` is `recipe(*(column[rows] for column in columns))`.

    Columns are tensors, such as random draws, or other broods, with a row for each individual.
    Nothing is drawn when a brood is read, so a block can be bred and scored while it is in cache,
    and the two compile as one graph. Each read gives a new tensor, so a recipe may work in place
    on a column that is a brood, but never on one that is a tensor.
    """

    def __init__(self, recipe: Callable[..., Any], *columns: "Brood | Tensor") -> None:
        self.recipe = recipe
        self.columns = columns

    def __len__(self) -> int:
        first = self.columns[0]
        return len(first) if isinstance(first, Brood) else first.shape[0]

    def __getitem__(self, rows: slice) -> Tensor:
        return self.part(rows).make()

    def part(self, rows: slice) -> "Brood":
        """The recipe for these rows alone."""
        return type(self)(self.recipe, *[c.part(rows) if isinstance(c, Brood) else c[rows] for c in self.columns])

    def make(self, room: Tensor | None = None) -> Tensor:
        """Every row. They may be made in `room`, which is handed down from first column to first column."""
        made = [c.make(None if n else room) if isinstance(c, Brood) else c for n, c in enumerate(self.columns)]
        return self.recipe(*made)

    def take(self, indices: Tensor) -> Any:
        """The rows at `indices`, once the whole brood has been made."""
        return self.recipe(*[c.take(indices) if isinstance(c, Brood) else c[indices] for c in self.columns])

    def store(self) -> None:
        """Make only what the algorithm keeps, for rows that another rank scores."""
        for column in self.columns:
            if isinstance(column, Brood):
                column.store()


class _Picked(Brood):
    def make(self, room: Tensor | None = None) -> Tensor:
        return self.recipe(self.columns[0], room)

    def take(self, indices: Tensor) -> Tensor:
        return self.recipe(self.columns[0][indices], None)  # type: ignore[index]


class _Stored(Brood):
    def make(self, room: Tensor | None = None) -> Tensor:
        brood, store = self.columns
        assert isinstance(brood, Brood) and isinstance(store, Tensor)
        block = brood.make(None if torch.compiler.is_compiling() else store)
        if block is not store:
            store.copy_(block)
        return block

    def take(self, indices: Tensor) -> Tensor:
        return self.columns[1][indices]  # type: ignore[index]

    def store(self) -> None:
        self.make()


class _Joined(Brood):
    """The rows of one brood, then those of another."""

    def __init__(self, first: Brood, second: Brood) -> None:
        super().__init__(torch.cat, first, second)
        self.first, self.second = first, second

    def __len__(self) -> int:
        return len(self.first) + len(self.second)

    def part(self, rows: slice) -> Brood:
        start, stop, step = rows.indices(len(self))
        if step != 1:
            raise IndexError("a brood is read in runs of consecutive rows")
        seam = len(self.first)
        later = slice(max(start - seam, 0), max(stop - seam, 0))
        return join(self.first.part(slice(start, stop)), self.second.part(later))

    def make(self, room: Tensor | None = None) -> Tensor:
        return torch.cat([self.first.make(), self.second.make()], out=room)

    def take(self, indices: Tensor) -> Tensor:
        seam = len(self.first)
        early, late = self.first.take(indices.clamp(max=seam - 1)), self.second.take((indices - seam).clamp(min=0))
        return early.where((indices < seam)[:, None], late)


def join(first: Brood, second: Brood) -> Brood:
    if len(first) and len(second):
        return _Joined(first, second)
    return first if len(first) else second


def as_brood(genomes: Brood | Tensor) -> Brood:
    return genomes if isinstance(genomes, Brood) else Brood(torch.clone, genomes)


def pick(genomes: Tensor, indices: Tensor) -> Brood:
    """The rows of `genomes` at `indices`."""
    return _Picked(lambda rows, room: torch.index_select(genomes, 0, rows, out=room), indices)


def stored(brood: Brood, store: Tensor) -> Brood:
    """The same brood, which also leaves each row that is read in `store`."""
    return _Stored(brood.recipe, brood, store)
