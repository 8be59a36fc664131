"""A stretch of generations as one compiled call."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from gaevo.core.draws import Draws, Kind, Stream
from gaevo.core.state import flatten
from gaevo.core.tracing import stored
from gaevo.engine.compiling import Compiler
from gaevo.engine.step import RunState, Step
from gaevo.engine.streams import Streams

Tables = list[dict[Kind, Tensor]]
"""For each stream, a row for each generation: its normal draws, and the words that its uniform draws follow from."""

MOST_GENERATIONS = 1280
MOST_NUMBERS = 2**20  # Of normal draws and costs, in one call.


class Statistics(NamedTuple):
    """What observers hear of some generations."""

    costs: Tensor
    """The population's, `[generations, P]`."""
    failures: Tensor
    """How many scores were not finite, `[generations]`."""
    evaluations: int
    """How many individuals each generation scored."""


class CompiledLoop:
    """Up to `most` generations in one call. However a stretch is cut, every generation runs the same code."""

    def __init__(self, step: Step, streams: Streams, state: RunState, generation: int, compiler: Compiler) -> None:
        self.step, self.streams = step, (streams.breeding, streams.cases)
        for _ in range(2):  # A trial, which shows the shapes once the first generation is over, and how much is drawn.
            state, _, evaluation = step(state, *streams.begin(generation + 1))
        self.shapes, self.evaluations = _shapes(state), len(evaluation.scores)
        numbers = len(state.costs) + sum(stream.widths["normal"] for stream in self.streams)
        self.most = MOST_GENERATIONS
        while self.most > 1 and self.most * numbers > MOST_NUMBERS:  # Halving keeps it in step with the validations.
            self.most //= 2
        self._drawn: tuple[range, Tables] = range(0), []
        example = self._arguments(state, generation + 1, 1)[1]
        self.run = compiler.loop(lambda carried, span, *_: carried[0] < span[1], self._generation, *example)
        """None, if it cannot be compiled."""

    def fits(self, state: RunState) -> bool:
        """A state that has just been started or restarted may not."""
        return _shapes(state) == self.shapes

    def __call__(self, state: RunState, first: int, count: int) -> tuple[RunState, Statistics]:
        """The generations from `first` on: `count` of them, or fewer."""
        rows, arguments = self._arguments(state, first, count)
        costs, failures = arguments[-2:]
        return self.run(*arguments)[1], Statistics(costs[rows], failures[rows], self.evaluations)

    def _arguments(self, state: RunState, first: int, count: int) -> tuple[slice, tuple[Any, ...]]:
        """Which rows of the tables those generations are, and what the loop is given."""
        if first not in self._drawn[0]:
            start = first - (first - 1) % self.most
            generations = range(start, start + self.most)
            self._drawn = generations, [_tables(stream, generations) for stream in self.streams]
        generations, tables = self._drawn
        rows = slice(first - generations.start, min(self.most, first - generations.start + count))
        turn, span = (torch.tensor(x, device=state.costs.device) for x in (rows.start, [generations.start, rows.stop]))
        costs, failures = state.costs.new_empty(self.most, len(state.costs)), state.failures.new_empty(self.most)
        return rows, ((turn, _in_order(state)), span, tables, costs, failures)

    def _generation(self, carried: Any, span: Tensor, tables: Tables, costs: Tensor, failures: Tensor) -> Any:
        turn, state = carried
        draws = [_draws(*pair, turn, span[0] + turn) for pair in zip(self.streams, tables)]
        state = self.step(state, *draws)[0]
        costs.index_put_((turn[None],), state.costs[None])
        failures.index_put_((turn[None],), state.failures[None])
        return turn + 1, _in_order(state)


def _tables(stream: Stream, generations: range) -> dict[Kind, Tensor]:
    """The loop hashes faster than eager code does, but it has no quick way from there to a normal draw."""
    uniform, normal = stream.widths["uniform"], stream.widths["normal"]
    tables: dict[Kind, Tensor] = {"uniform": stream.words("uniform", generations, uniform)} if uniform else {}
    return tables | {"normal": stream.table("normal", generations, 0, normal)} if normal else tables


def _draws(stream: Stream, tables: dict[Kind, Tensor], turn: Tensor, generation: Tensor) -> Draws:
    rows = {kind: table.index_select(0, turn[None]) for kind, table in tables.items()}
    if "uniform" in rows:
        rows["uniform"] = stored(stream.numbers("uniform", rows["uniform"], 0, stream.widths["uniform"]))
    return Draws(generation, lambda kind, start, stop: rows[kind][0, start:stop].clone())


def _in_order(state: RunState) -> RunState:
    return state._replace(algorithm=dict(sorted(state.algorithm.items())))


def _shapes(state: RunState) -> dict[str, Any]:
    return {name: (x.shape, x.dtype) for name, x in flatten(state._asdict()).items() if isinstance(x, Tensor)}
