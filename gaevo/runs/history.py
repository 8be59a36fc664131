"""A row for each generation, gathered in batches."""

import math
import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from gaevo.core.columns import COLUMNS
from gaevo.core.constraints import feasible_only
from gaevo.core.devices import block_floats
from gaevo.core.evaluation import Measure
from gaevo.engine.search import Search
from gaevo.engine.stretch import MOST_GENERATIONS
from gaevo.runs.folder import writing
from gaevo.runs.history_file import Columns, append_history, joined_history

MOST_PENDING = MOST_GENERATIONS  # Rows.
FEW = 2048  # Individuals. Generations of up to this many are summarised together, even if they differ in size.
TURNS = np.arange(1.0, MOST_PENDING + 1)[:, None]


def _in_order(costs: Tensor) -> Tensor:
    """Each row of `costs` `[generations, P]` from the best. The infeasible come last, as failures."""
    costs = feasible_only(costs, math.inf)
    # On a CPU, NumPy's sort is many times as fast.
    return torch.from_numpy(np.sort(costs.numpy())) if costs.is_cpu else costs.sort().values


def _summarise(ordered: Tensor, fitness: Measure) -> np.ndarray:
    """The `FITNESS` figures `[generations, 5]` of the finite costs."""
    count = torch.searchsorted(ordered, ordered.new_full((len(ordered), 1), math.inf))
    last = (count - 1).clamp(min=0)
    places = torch.cat([0 * last, last // 2, count // 2, last], 1)
    best, below, above, worst = ordered.gather(1, places).double().split(1, 1)
    finite = ordered.nan_to_num(posinf=0)
    is_in_order = finite.is_cpu and finite.dtype == torch.float64  # Otherwise padding would change the last digit.
    total = finite.cumsum(1)[:, -1:] if is_in_order else finite.sum(1, keepdim=True, dtype=torch.float64)
    figures = torch.cat([best, total / count, (below + above) / 2, worst, total], 1)
    return fitness.flip(figures.where(count > 0, math.nan).cpu().numpy())


class History:
    """An observer. It adds to the file that `rewind_history` left, or with no `path` keeps its rows."""

    def __init__(
        self, path: Path | None, search: Search, show: Callable[[Columns, Tensor], None] | None = None
    ) -> None:
        """`show` is given the rows as they are written, and their costs in order."""
        self.show = show
        self.path, self.fitness, self.dtype = path, search.problem.fitness, search.problem.space.dtype
        self.kept: list[Columns] = []
        self.metrics: Columns = {}
        self.seconds = self.written_at = search.seconds
        self.score, self.pending = search.archive.score, 0
        # Made once. Small arrays kept from each generation would split up the memory that blocks are scored in.
        self.costs, self.table = torch.empty(0, 0), np.empty((MOST_PENDING, len(COLUMNS)))

    def __call__(self, search: Search) -> None:
        """A stretch's time is shared out evenly among its generations, and its validation belongs to the last."""
        ahead = sum(len(statistics.failures) for statistics in search.stretch)
        evaluations = search.evaluations - sum(len(x.failures) * x.evaluations for x in search.stretch)
        pace, before = (search.seconds - self.seconds) / max(1, ahead), math.nan if self.score is None else self.score
        for statistics in search.stretch:
            costs, failures = statistics.costs, statistics.failures.tolist()
            rows = self._room_for(costs)
            first = search.generation - ahead, evaluations, search.seconds - ahead * pace, before
            self.table[rows, :4] = TURNS[: len(costs)] * (1, statistics.evaluations, pace, 0) + first
            self.costs[rows, : costs.shape[1]], self.table[rows, -1] = costs, failures
            for name, values in statistics.metrics.items():
                if name not in self.metrics:
                    self.metrics[name] = np.full(MOST_PENDING, math.nan)
                self.metrics[name][rows] = values.numpy()
            ahead, evaluations = ahead - len(costs), evaluations + len(costs) * statistics.evaluations
        self.seconds, self.score = search.seconds, search.archive.score
        if search.stretch:
            self.table[self.pending - 1, 3] = math.nan if self.score is None else self.score
        if search.seconds > self.written_at + 2:
            self.written_at = search.seconds
            self._write()

    def save(self) -> None:
        """Put every row safely on disk."""
        self._write()
        if self.path:
            with writing(self.path), self.path.open("ab") as file:
                os.fsync(file.fileno())

    def columns(self) -> Columns:
        """Those that were kept."""
        self._write()
        return joined_history(self.kept)

    def _room_for(self, costs: Tensor) -> slice:
        """A smaller population is padded with failures, which count for nothing."""
        count, size = costs.shape
        is_alike = size == self.costs.shape[1] or size <= self.costs.shape[1] <= FEW
        if not is_alike or self.pending + count > len(self.costs):
            self._write()
        if not is_alike or count > len(self.costs):
            fitting = block_floats(costs.device) // 8 // size
            self.costs = costs.new_full((max(count, min(MOST_PENDING, fitting)), size), math.inf)
        self.pending += count
        return slice(self.pending - count, self.pending)

    def _write(self) -> None:
        if not self.pending:
            return
        table, ordered = self.table[: self.pending], _in_order(self.costs[: self.pending])
        table[:, 4:-1] = _summarise(ordered, self.fitness)
        columns = dict(zip(COLUMNS, table.T.copy())) | {name: x[: self.pending] for name, x in self.metrics.items()}
        if self.path:
            append_history(self.path, columns, self.dtype)
        else:
            self.kept.append(columns)
        self.costs[: self.pending], self.pending, self.metrics = math.inf, 0, {}
        if self.show:
            self.show(columns, ordered)
