"""gaevo's own simulators. An episode follows from its starting state alone, so it can be batched and be one loop."""

from abc import abstractmethod
from functools import cache, partial
from typing import Any, Unpack

import torch
from torch import Generator, Tensor, nn

from gaevo.core.answer import Evaluation
from gaevo.core.draws import Draws
from gaevo.core.evaluation import exact_mean
from gaevo.core.low_rank import LowRank
from gaevo.core.run_axis import as_rows
from gaevo.models.base import ModelFactory
from gaevo.problems.base import Cases, Compiles, Report
from gaevo.problems.control.base import report
from gaevo.problems.control.counts import EpisodeCounts
from gaevo.problems.control.environment import Environment
from gaevo.problems.control.episodes import Advance, Episodes, Moment, Play, advance, advance_strictly, evaluation_of
from gaevo.problems.control.thinning import can_thin, thinning_returns

Loops = dict[tuple[torch.Size, torch.dtype], Any]
"""Compiled episodes, by their shape and the dtype of their genomes."""

MOST_CAPTURED = 32  # Steps in one CUDA graph. Between two of those, the host looks whether every episode is over.


class Simulator(Environment):
    @abstractmethod
    def start(self, episodes: int, draws: Draws) -> Tensor:
        """The starting states, `[variables, episodes]`."""

    def reset(self, population: int, episodes: int, generator: Generator) -> tuple[Tensor, ...]:
        def take(kind: str, start: int, stop: int) -> Tensor:
            draw = torch.rand if kind == "uniform" else torch.randn
            return draw(stop - start, generator=generator, device=generator.device).to(self.device)

        return tuple(self.start(episodes, Draws(0, take)))


class Simulated(Episodes):
    runs_users_code = False

    def __init__(
        self,
        model: ModelFactory,
        device: torch.device,
        generator: Generator,
        simulator: Simulator,
        **counts: Unpack[EpisodeCounts],
    ) -> None:
        super().__init__(model, device, generator, environment=simulator, **counts)
        self.simulator, self.workload = simulator, self.workload._replace(on_host=False)
        # Drawn on the CPU, so that they are the same on every device.
        self.validation_starts, self.test_starts = (
            torch.stack(simulator.reset(1, count, Generator().manual_seed(seed)))
            for count, seed in [
                (counts["validation_episodes"], self.validation_seed),
                (counts["test_episodes"], self.test_seed),
            ]
        )

    def compile_itself(self, compiler: Compiles) -> bool:
        self.compiled = {manner: self._as_loop(compiler, manner, {}) for manner in (advance, advance_strictly)}
        return True

    def draw_cases(self, count: int, draws: Draws) -> Cases:
        return (self.simulator.start(self.counts["batch"], draws),)

    def score(self, genomes: Tensor, cases: Cases) -> Evaluation:
        if self.compiled or isinstance(genomes, LowRank) or genomes.dtype != torch.float32 or not can_thin(self.model):
            return evaluation_of(*self._end_from(cases[0], genomes, advance).outcome)
        play = partial(thinning_returns, self.simulator, self.model, self.before)
        return evaluation_of(*as_rows(play, genomes, self._first(cases[0], len(genomes))))

    def validate(self, genomes: Tensor) -> Tensor:
        return exact_mean(self._end_from(self.validation_starts, genomes, advance_strictly).total)

    def test(self, champion: nn.Module) -> Report:
        return report(self.test_returns(self.genome_of(champion)))

    def test_returns(self, genome: Tensor) -> Tensor:
        """The return of each test episode. Those are played once, which would not repay compiling."""
        return self._play(advance, genome[None], self._first(self.test_starts, 1)).total[0]

    def _end_from(self, starts: Tensor, genomes: Tensor, advance: Advance) -> Moment:
        return self._played(advance, genomes, self._first(starts, len(genomes)), self.simulator.steps)

    def _played(self, advance: Advance, genomes: Tensor, first: Moment, steps: int) -> Moment:
        if advance in self.compiled and not isinstance(genomes, LowRank):
            return as_rows(partial(self.compiled[advance], steps=steps), genomes, first)
        return self._play(advance, genomes, first, steps)

    def _first(self, starts: Tensor, count: int) -> Moment:
        return self._moment_of(tuple(starts), count, starts.shape[1])

    def _as_loop(self, compiler: Compiles, advance: Advance, loops: Loops) -> Play:
        """`_play` as one loop, which is kept in `loops`; or if that cannot be had, with each step compiled."""
        step = cache(partial(compiler.function, advance))
        at_once = max(count for count in range(1, MOST_CAPTURED + 1) if self.simulator.steps % count == 0)

        def going(now: tuple[Tensor, Moment], genomes: Tensor) -> Tensor:
            return (now[0] > 0) & now[1].alive.any()

        def body(now: tuple[Tensor, Moment], genomes: Tensor) -> tuple[Tensor, Moment]:
            return now[0] - 1, advance(self.simulator, partial(self.act, genomes), now[1])

        def play(genomes: Tensor, first: Moment, steps: int) -> Moment:
            arguments = (genomes.new_full((), steps, dtype=torch.int64), first), genomes
            if (key := (first.total.shape, genomes.dtype)) not in loops:
                loops[key] = compiler.loop(going, body, *arguments, check_every=at_once)
            return loops[key](*arguments, turns=steps)[1] if loops[key] else self._play(step(), genomes, first, steps)

        return play
