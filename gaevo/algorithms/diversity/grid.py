"""A grid over the descriptors, each of whose cells holds the best genome that has landed in it: its elite."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from gaevo.algorithms.base import State
from gaevo.core.tracing import is_readable

ROUNDING = 2.0**-22  # A descriptor on a cell's lower edge, such as 7 / 10, is in that cell even if float32 falls short.
MOST_SLACK = 0.01  # Of a cell.


class Entries(NamedTuple):
    """Individuals and what is known of them. Costs and descriptors are float64, and under noise they are means."""

    genomes: Tensor
    costs: Tensor
    descriptors: Tensor

    def at(self, rows: Tensor) -> "Entries":
        return Entries(*(column.index_select(0, rows) for column in self))

    def plus(self, others: "Entries") -> "Entries":
        return Entries(*map(torch.cat, zip(self, others)))

    def where(self, marks: Tensor, others: "Entries") -> "Entries":
        """These where the `marks` are true, and elsewhere the `others`."""
        return Entries(*map(torch.where, (marks[:, None], marks, marks[:, None]), self, others))

    def as_state(self, prefix: str) -> State:
        return {f"{prefix}.{name}": column for name, column in zip(self._fields, self)}


def entries_in(state: State, prefix: str) -> Entries:
    return Entries(*(state[f"{prefix}.{name}"] for name in Entries._fields))


class Grid:
    """Its elites are `Entries` with a row for each cell, and a spare one. An empty cell has an infinite cost."""

    def __init__(self, axes: Sequence[Sequence[float]], device: torch.device) -> None:
        """Each of the `axes` is `[low, high, cells]`."""
        self.axes, self.shape = axes, tuple(int(cells) for _, _, cells in axes)
        self.cells = math.prod(self.shape)
        strides = [math.prod(self.shape[axis + 1 :]) for axis in range(len(axes))]
        columns = []
        for (low, high, cells), stride in zip(axes, strides):
            slack = min(ROUNDING * max(abs(low), abs(high)), MOST_SLACK * (high - low) / cells)
            columns.append((low - slack, cells / (high - low), cells - 1, stride))
        table = torch.tensor(columns, dtype=torch.float64).T.contiguous().to(device)
        self.low, self.cells_per_unit, self.last, self.strides = table
        self.first = torch.zeros_like(self.last)

    def empty(self, genome: Tensor) -> Entries:
        """Every row has this `genome`, so that even an empty cell holds one that can be scored."""
        costs = genome.new_full((self.cells + 1,), math.inf, dtype=torch.float64)
        return Entries(genome.repeat(self.cells + 1, 1), costs, costs.new_zeros(self.cells + 1, len(self.shape)))

    def places_of(self, descriptors: Tensor) -> Tensor:
        """The cell along each axis. Beyond the grid it is the nearest."""
        return ((descriptors - self.low) * self.cells_per_unit).floor_().clamp_(self.first, self.last)

    def cells_of(self, descriptors: Tensor) -> Tensor:
        """The rows `[P]`, from `[P, axes]`. For a NaN it is the spare one."""
        return (self.places_of(descriptors) * self.strides).sum(1).nan_to_num_(self.cells).long()

    def winners(self, elites: Entries, cells: Tensor, costs: Tensor) -> Tensor:
        """Whether each of the `costs` takes its cell. Of equal ones the first does, and an elite wins a tie."""
        lowest = elites.costs.scatter_reduce(0, cells, costs, "amin").index_select(0, cells)
        is_best = (costs == lowest) & (costs < elites.costs.index_select(0, cells)) & (cells < self.cells)
        rows = torch.arange(len(cells), device=cells.device)
        nobody = torch.full_like(elites.costs, len(cells), dtype=torch.int64)
        first = nobody.scatter_reduce(0, cells, rows.where(is_best, len(cells)), "amin")
        return first.index_select(0, cells) == rows

    def placed(self, elites: Entries, cells: Tensor, entrants: Entries, wins: Tensor, in_place: bool) -> Entries:
        """With each entrant that `wins` in its cell. The table of genomes is large, and may be written `in_place`."""
        if is_readable(wins):
            rows = wins.nonzero()[:, 0]
            cells, entrants = cells.index_select(0, rows), entrants.at(rows)
        else:  # The others write into the spare row what it holds already.
            entrants = entrants.where(wins, Entries(*(column[-1] for column in elites)))
            cells = cells.where(wins, self.cells)
        costs, descriptors = (old.index_copy(0, cells, new) for old, new in zip(elites[1:], entrants[1:]))
        write = elites.genomes.index_put_ if in_place else elites.genomes.index_put
        return Entries(write((cells,), entrants.genomes), costs, descriptors)


def filled_cells(costs: Tensor, pointers: Tensor) -> Tensor:
    """A filled cell for each of the uniform `pointers`, all with equal chance. If there is none, the spare one."""
    is_filled = costs < math.inf
    if is_readable(costs) and len(filled := is_filled.nonzero()[:, 0]):
        return filled.index_select(0, (pointers.double() * len(filled)).long())
    return weighted_cells(is_filled, pointers)


def weighted_cells(weights: Tensor, pointers: Tensor) -> Tensor:
    """The same, with chances in proportion to `weights`, which are whole numbers."""
    totals = weights.cumsum(0)
    return torch.searchsorted(totals, (pointers.double() * totals[-1]).long(), right=True).clamp(max=len(weights) - 1)
