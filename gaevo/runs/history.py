"""history.csv: a row for each generation, worked out on the device and written in batches."""

import math
import os
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from gaevo.engine.search import Search
from gaevo.errors import GaevoError
from gaevo.problems.base import Measure
from gaevo.runs.folder import writing

FITNESS = ("best", "mean", "median", "worst", "total")
COLUMNS = ("generation", "evaluations", "seconds", "validation", *FITNESS, "non_finite")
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
    """An observer. It drops any rows past the generation that `search` has reached."""

    def __init__(self, path: Path, search: Search) -> None:
        self.path, self.fitness = path, search.problem.fitness
        self.batch = min(500, max(1, 2**18 // search.algorithm.size))
        self.written_at, self.non_finite = search.seconds, int(search.non_finite)
        self.pending: list[tuple[float, ...]] = []
        # Made once. Small tensors kept from each generation would split up the memory that blocks are scored in.
        self.costs, self.counters = torch.empty(0), search.non_finite.new_empty(self.batch)
        with writing(path), path.open("a+b") as file:
            file.seek(0)
            whole = (line for line in islice(file, search.generation + 1) if line.endswith(b"\n"))
            if not file.truncate(sum(map(len, whole))):
                file.write(",".join(COLUMNS).encode() + b"\n")

    def __call__(self, search: Search) -> None:
        score = search.champion.score
        progress = search.generation, search.evaluations, search.seconds, math.nan if score is None else score
        if not len(self.costs):
            self.costs = search.algorithm.costs.new_empty(self.batch, search.algorithm.size)
        self.costs[len(self.pending)], self.counters[len(self.pending)] = search.algorithm.costs, search.non_finite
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
        counts = [self.non_finite, *self.counters[: len(progress)].tolist()]
        rows = [ROW % (*p, *f, now - then) for p, f, then, now in zip(progress, figures, counts, counts[1:])]
        with writing(self.path), self.path.open("ab") as file:
            file.write("".join(rows).encode())
        self.pending, self.non_finite = [], counts[-1]


def read_history(path: Path) -> dict[str, np.ndarray]:
    kinds = [(name, int if name in ("generation", "evaluations", "non_finite") else float) for name in COLUMNS]
    try:
        table = np.loadtxt(path, dtype=kinds, delimiter=",", skiprows=1, ndmin=1)
    except (OSError, ValueError) as error:
        raise GaevoError(f"cannot read {path}: {error}") from None
    return {name: table[name] for name in COLUMNS}
