"""history.csv: a row for each generation, written in batches."""

import math
import os
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from gaevo.core.devices import block_floats
from gaevo.core.errors import GaevoError
from gaevo.core.evaluation import Measure
from gaevo.engine.search import Search
from gaevo.engine.stretch import MOST_GENERATIONS
from gaevo.runs.folder import replacing, writing

FITNESS = ("best", "mean", "median", "worst", "total")
COLUMNS = ("generation", "evaluations", "seconds", "validation", *FITNESS, "non_finite")
HEADER = ",".join(COLUMNS) + "\n"
ROW = "%d,%d,%.6f,%.9g" + ",%.9g" * len(FITNESS) + ",%d\n"
MOST_PENDING = MOST_GENERATIONS  # Rows.
TURNS = np.arange(1.0, MOST_PENDING + 1)[:, None]


def summarise(costs: Tensor, fitness: Measure) -> np.ndarray:
    """The `FITNESS` figures `[generations, 5]` of the finite ones among `costs` `[generations, P]`."""
    # On a CPU, NumPy's sort is many times as fast.
    ordered = torch.from_numpy(np.sort(costs.numpy())) if costs.is_cpu else costs.sort().values
    count = torch.searchsorted(ordered, ordered.new_full((len(costs), 1), math.inf))
    last = (count - 1).clamp(min=0)
    places = torch.cat([0 * last, last // 2, count // 2, last], 1)
    best, below, above, worst = ordered.gather(1, places).double().split(1, 1)
    total = ordered.nan_to_num_(posinf=0).sum(1, keepdim=True, dtype=torch.float64)
    figures = torch.cat([best, total / count, (below + above) / 2, worst, total], 1)
    return fitness.flip(figures.where(count > 0, math.nan).cpu().numpy())


class History:
    """An observer. It adds to the file that `rewind_history` left."""

    def __init__(self, path: Path, search: Search) -> None:
        self.path, self.fitness = path, search.problem.fitness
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
            self.costs[rows], self.table[rows, -1] = costs, failures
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
        with writing(self.path), self.path.open("ab") as file:
            os.fsync(file.fileno())

    def _room_for(self, costs: Tensor) -> slice:
        count, size = costs.shape
        if size != self.costs.shape[1] or self.pending + count > len(self.costs):
            self._write()
        if size != self.costs.shape[1] or count > len(self.costs):
            fitting = block_floats(costs.device) // 8 // size
            self.costs = costs.new_empty(max(count, min(MOST_PENDING, fitting)), size)
        self.pending += count
        return slice(self.pending - count, self.pending)

    def _write(self) -> None:
        if not self.pending:
            return
        table = self.table[: self.pending]
        table[:, 4:-1] = summarise(self.costs[: self.pending], self.fitness)
        with writing(self.path), self.path.open("ab") as file:
            file.write((ROW * self.pending % tuple(table.ravel().tolist())).encode())
        self.pending = 0


def read_history(path: Path, generations: int) -> dict[str, np.ndarray]:
    """The columns of its first rows, which must be those of that many `generations`."""
    kinds = [(name, int if name in ("generation", "evaluations", "non_finite") else float) for name in COLUMNS]
    advice = "Restore the file, or delete it to resume without the earlier rows."
    try:
        with path.open(encoding="utf-8-sig") as file:
            header, rows = file.readline(), [row for row in islice(file, generations) if row.endswith("\n")]
        if header != HEADER:
            raise ValueError("its first line is not gaevo's")
        table = np.loadtxt(rows, dtype=kinds, delimiter=",", ndmin=1) if rows else np.empty(0, kinds)
    except OSError as error:
        raise GaevoError(f"cannot read {path}: {error.strerror}.") from None
    except ValueError as error:
        raise GaevoError(
            f"{path} has been changed, perhaps by saving it in another program: {error}. {advice}"
        ) from None
    if not np.array_equal(table["generation"], np.arange(1, generations + 1)):
        raise GaevoError(
            f"{path} has been cut or sorted: it should have generations 1 to {generations:,} in order. {advice}"
        )
    return {name: table[name] for name in COLUMNS}


def rewind_history(path: Path, generations: int) -> str | None:
    """Leave exactly the rows of that many `generations`, as gaevo writes them. Gives a notice, if one is due."""
    if not path.exists():
        blank = (0, *[math.nan] * (2 + len(FITNESS)), 0)
        with replacing(path) as draft:
            draft.write_bytes((HEADER + "".join(ROW % (n, *blank) for n in range(1, generations + 1))).encode())
        return f"{path.name} was missing, so its first {generations:,} rows have no figures." if generations else None
    columns = (column.tolist() for column in read_history(path, generations).values()) if generations else ()
    content = (HEADER + "".join(ROW % row for row in zip(*columns))).encode()
    with writing(path), path.open("r+b") as file:
        if file.read(len(content)) == content:
            file.truncate()
            return None
    with replacing(path) as draft:
        draft.write_bytes(content)
    return (
        f"{path.name} had been saved by another program, which may have rounded its figures." if generations else None
    )
