"""history.csv: a row for each generation, worked out on the device and written in batches."""

import math
import os
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from gaevo.core.errors import GaevoError
from gaevo.engine.search import Search
from gaevo.problems.base import Measure
from gaevo.runs.folder import replacing, writing

FITNESS = ("best", "mean", "median", "worst", "total")
COLUMNS = ("generation", "evaluations", "seconds", "validation", *FITNESS, "non_finite")
HEADER = ",".join(COLUMNS) + "\n"
ROW = "%d,%d,%.6f,%.9g" + ",%.9g" * len(FITNESS) + ",%d\n"


def summarise(costs: Tensor, fitness: Measure) -> Tensor:
    """The `FITNESS` figures `[generations, 5]` of the finite ones among `costs` `[generations, P]`."""
    # NumPy's sort is vectorised, and twenty times as fast as PyTorch's on the CPU.
    ordered = torch.from_numpy(np.sort(costs.numpy())) if costs.is_cpu else costs.sort().values
    count = torch.searchsorted(ordered, ordered.new_full((len(costs), 1), math.inf))
    last = (count - 1).clamp(min=0)
    places = torch.cat([torch.zeros_like(last), last // 2, count // 2, last], 1)
    best, below, above, worst = ordered.gather(1, places).double().split(1, 1)
    total = ordered.nan_to_num(posinf=0).sum(1, keepdim=True, dtype=torch.float64)
    figures = torch.cat([best, total / count, (below + above) / 2, worst, total], 1)
    return fitness.flip(figures.masked_fill(count == 0, math.nan))


class History:
    """An observer. It adds to the file that `rewind_history` left."""

    def __init__(self, path: Path, search: Search) -> None:
        self.path, self.fitness = path, search.problem.fitness
        self.batch = min(500, max(1, 2**18 // search.algorithm.size))
        self.written_at = search.seconds
        self.pending: list[tuple[float, ...]] = []
        # Made once. Small tensors kept from each generation would split up the memory that blocks are scored in.
        self.costs, self.counters = torch.empty(0), search.non_finite.new_empty(self.batch)

    def __call__(self, search: Search) -> None:
        score = search.champion.score
        progress = search.generation, search.evaluations, search.seconds, math.nan if score is None else score
        if not len(self.costs):
            self.costs = search.algorithm.costs.new_empty(self.batch, search.algorithm.size)
        row = len(self.pending)
        self.costs[row], self.counters[row] = search.algorithm.costs, search.failures.latest
        self.pending.append(progress)
        if len(self.pending) >= self.batch or search.seconds > self.written_at + 2:
            self.written_at = search.seconds
            self._write()

    def save(self) -> None:
        """Put every row safely on disk."""
        self._write()
        with writing(self.path), self.path.open("ab") as file:
            os.fsync(file.fileno())

    def _write(self) -> None:
        if not self.pending:
            return
        progress = self.pending
        figures = summarise(self.costs[: len(progress)], self.fitness).tolist()
        rows = [ROW % (*p, *f, failed) for p, f, failed in zip(progress, figures, self.counters.tolist())]
        with writing(self.path), self.path.open("ab") as file:
            file.write("".join(rows).encode())
        self.pending = []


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
