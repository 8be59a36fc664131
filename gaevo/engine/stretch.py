"""A stretch of generations as one compiled call."""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from gaevo.algorithms.base import State
from gaevo.core.answer import Evaluation
from gaevo.core.devices import block_floats
from gaevo.core.draws import KINDS, Draws, Kind, Stream
from gaevo.core.run_axis import mapped
from gaevo.core.state import shapes_of
from gaevo.core.tracing import materialised
from gaevo.engine.compiling import Compiler
from gaevo.engine.step import RunState
from gaevo.engine.streams import Streams

Tables = dict[Kind, Tensor]
"""A stream's row for each generation: its normal draws, and the words that its uniform draws follow from."""

AnyStep = Callable[[RunState, Draws, Draws], tuple[RunState, Tensor, Evaluation]]

MOST_GENERATIONS = 1280
MOST_SENT = 512  # Costs of a generation. A GPU keeps those of a larger population, since it sorts them sooner.


class Statistics(NamedTuple):
    """What observers hear of some generations."""

    costs: Tensor
    """The population's, `[generations, P]`."""
    failures: Tensor
    """How many scores were not finite, `[generations]`."""
    evaluations: int
    """How many individuals each generation scored."""
    metrics: dict[str, Tensor] = {}  # noqa: RUF012
    """The `figures` of `RunState`, `[generations]` each, on the CPU."""


def on_host(stretch: Sequence[Statistics]) -> list[Statistics]:
    """The same for the host to read, with generations that are alike joined. This is a stretch's one wait for a GPU."""
    groups = [list(alike) for _, alike in groupby(stretch, lambda x: (x.costs.shape[1:], x.evaluations, [*x.metrics]))]
    joined = []
    for alike in groups:
        every_cost, every_failure, (evaluations, *_), _ = zip(*alike)
        costs, failures = (torch.cat(pieces) if pieces[1:] else pieces[0] for pieces in (every_cost, every_failure))
        costs = costs.to("cpu", non_blocking=True) if costs.shape[-1] <= MOST_SENT else costs
        figures = {name: torch.cat([x.metrics[name] for x in alike]) for name in alike[0].metrics}
        metrics = {name: values.to("cpu", non_blocking=True) for name, values in figures.items()}
        # Copies are made in order, so waiting for the last is waiting for all.
        failures = failures.to("cpu", non_blocking=alike is not groups[-1])
        joined.append(Statistics(costs, failures, evaluations, metrics))
    return joined


class CompiledLoop:
    """Up to `capacity` generations in one call. However a stretch is cut, every generation runs the same code."""

    def __init__(
        self,
        step: AnyStep,
        streams: Streams,
        state: RunState,
        generation: int,
        compiler: Compiler,
        overwritten: Sequence[str] = (),
    ) -> None:
        """The `step`, the `streams` and the `state` may have an axis of runs.

        The step writes into rows of the algorithm's `overwritten` entries, so the loop need not carry those.
        """
        state, self.overwritten = tree_map(torch.clone, state), overwritten
        for _ in range(2):  # A trial, which shows the shapes once the first generation is over, and how much is drawn.
            state, _, evaluation = step(state, *(draws := streams.begin(generation + 1)))
        self.step, self.shapes, self.evaluations = step, shapes_of(state), evaluation.score.shape[state.failures.dim()]
        self.widths = {streams.breeding: draws[0].used, streams.cases: draws[1].used}
        self.capacity = MOST_GENERATIONS
        numbers = state.costs.numel() + state.failures.numel() * sum(used["normal"] for used in self.widths.values())
        most = block_floats(state.costs.device) // 2
        while self.capacity > 1 and self.capacity * numbers > most:  # Halves keep in step with validations.
            self.capacity //= 2
        self._drawn: tuple[range, list[Tables]] = range(0), []
        example = self._arguments(state, generation + 1, 1)[1]
        self.run = compiler.loop(lambda carried, span, *_: carried[0] < span[1], self._generation, *example)
        """None, if it cannot be compiled."""

    def fits(self, state: RunState) -> bool:
        """Whether the loop can go on from this state. One that has just been started or restarted may differ."""
        return shapes_of(state) == self.shapes

    def __call__(self, state: RunState, first: int, count: int) -> tuple[RunState, Statistics]:
        """The generations from `first` on: `count` of them, or fewer."""
        rows, arguments = self._arguments(state, first, count)
        state = self.run(*arguments, turns=rows.stop - rows.start)[1]
        costs, failures, figures = mapped(lambda table: table[rows], arguments[-1])
        state = state._replace(algorithm=state.algorithm | arguments[-2])
        return state, Statistics(costs, failures, self.evaluations, figures)

    def _arguments(self, state: RunState, first: int, count: int) -> tuple[slice, tuple[Any, ...]]:
        """Which rows of the tables those generations are, and what the loop is given."""
        start = first - (first - 1) % self.capacity
        if first not in self._drawn[0]:
            generations = range(start, start + self.capacity)
            self._drawn = generations, [self._tables(stream, generations) for stream in self.widths]
        rows = slice(first - start, min(self.capacity, first - start + count))
        # Filled in on the device, since a copy from the host would wait for the GPU.
        row, *ends = (torch.full((), x, device=state.costs.device) for x in (rows.start, start, rows.stop))
        outcomes = mapped(lambda x: x.new_empty(self.capacity, *x.shape), _outcome(state))
        written = {name: state.algorithm[name] for name in self.overwritten}
        return rows, ((row, self._carried(state)), torch.stack(ends), self._drawn[1], written, outcomes)

    def _tables(self, stream: Stream, generations: range) -> Tables:
        """The loop hashes faster than eager code does, but it has no quick way from there to a normal draw."""
        uniform, normal = (self.widths[stream][kind] for kind in KINDS)
        tables: Tables = {"uniform": stream.words("uniform", generations, uniform)} if uniform else {}
        return tables | {"normal": stream.table("normal", generations, 0, normal)} if normal else tables

    def _generation(self, carried: Any, span: Tensor, tables: list[Tables], written: State, outcomes: Any) -> Any:
        row, state = carried
        state = state._replace(algorithm=state.algorithm | written)
        state = self.step(state, *(self._draws(*pair, row, span[0] + row) for pair in zip(self.widths, tables)))[0]
        mapped(lambda table, x: table.index_put_((row[None],), x[None]), outcomes, _outcome(state))
        return row + 1, self._carried(state)

    def _carried(self, state: RunState) -> RunState:
        """In one order, however the state was made."""
        algorithm = {name: x for name, x in sorted(state.algorithm.items()) if name not in self.overwritten}
        return state._replace(algorithm=algorithm, progress=_outcome(state)[2])

    def _draws(self, stream: Stream, tables: Tables, row: Tensor, generation: Tensor) -> Draws:
        rows = {kind: table.index_select(0, row[None]) for kind, table in tables.items()}
        if "uniform" in rows:
            rows["uniform"] = materialised(
                stream.numbers("uniform", rows["uniform"], 0, self.widths[stream]["uniform"])
            )
        return Draws(generation, lambda kind, start, stop: rows[kind][0].narrow(-1, start, stop - start).clone())


def _outcome(state: RunState) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
    return state.costs, state.failures, dict(sorted(state.progress.items()))
