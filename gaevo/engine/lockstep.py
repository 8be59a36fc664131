"""Some searches as one: their states lie along the run axis, and one step serves them all."""

from collections.abc import Mapping, Sequence
from copy import copy
from functools import partial

import torch
from torch import Tensor

from gaevo.core.answer import Evaluation
from gaevo.core.draws import Draws, Stream
from gaevo.core.run_axis import RunAxis, batched, mapped, one_run, stacked
from gaevo.engine.merging import merged
from gaevo.engine.search import Search
from gaevo.engine.step import RunState, Step
from gaevo.engine.stretch import CompiledLoop, Statistics, on_host


class Lockstep:
    def __init__(self, searches: Sequence[Search]) -> None:
        self.searches, first = searches, searches[0]
        self.problem = merged([search.problem for search in searches])
        self.algorithm = merged([search.algorithm for search in searches])
        self.axis = RunAxis(len(searches), is_exact=first.streams.device.type == "cpu")
        scorer = first.scorer.in_one_block()
        scorer.problem = self.problem
        self.step = partial(step_all, self.axis, Step(self.problem, self.algorithm, scorer))
        self.streams, keys = copy(first.streams), torch.stack([search.streams.key for search in searches])
        self.streams.breeding, self.streams.cases = Stream(keys, "breeding"), Stream(keys, "cases")
        self.compiler = type(first.compiler)(partial(warn_all, searches), is_trusted=True)
        self.compiler.signals = first.compiler.signals
        self.idle = 0
        """Generations that it has spent on the places of runs that took no part."""
        self._loop: CompiledLoop | None = None
        self._is_compiled = False

    def stretch(self, given: Mapping[Search, RunState], count: int) -> dict[Search, tuple[RunState, list[Statistics]]]:
        """Where up to `count` generations take those searches from those states. No search is changed.

        A compiled loop has a fixed size, so the place of any other search is filled with a copy.
        """
        leader, filler = next(iter(given.items()))
        states = stacked([given.get(search, filler) for search in self.searches])
        generation, last, every = leader.generation, leader.generation + count, self.algorithm.review_every
        if not self._is_compiled and generation >= leader.schedule.compile_from:
            self._compile(states, generation)
        stretch: list[Statistics] = []
        with torch.inference_mode():
            while True:
                end = min(last, generation + every - generation % every) if every else last
                states, more = self._advance(states, generation, end)
                stretch, generation = stretch + more, end
                if generation == last or (reviewed := self._after_review(states, generation)) is None:
                    break
                states = reviewed
        self.idle += (len(self.searches) - len(given)) * (generation - leader.generation)
        stretch = on_host(stretch)
        return {
            search: (
                mapped(torch.clone, one_run(states, n)),
                [mapped(partial(torch.select, dim=1, index=n), statistics) for statistics in stretch],
            )
            for n, search in enumerate(self.searches)
            if search in given
        }

    def _compile(self, states: RunState, generation: int) -> None:
        self._is_compiled = True
        if self.problem.compile_itself(self.compiler):
            for search in self.searches:  # For their validations. Nothing is built until it is used.
                search.problem.compile_itself(search.compiler)
        elif self.algorithm.compiles:
            loop = CompiledLoop(self.step, self.streams, states, generation, self.compiler)
            self._loop = loop if loop.run else None

    def _advance(self, states: RunState, generation: int, end: int) -> tuple[RunState, list[Statistics]]:
        stretch = []
        while generation < end:
            if self._loop and self._loop.fits(states):
                states, statistics = self._loop(states, generation + 1, end - generation)
            else:
                states, _, evaluation = self.step(states, *self.streams.begin(generation + 1))
                figures = {name: values[None] for name, values in states.figures.items()}
                statistics = Statistics(states.costs[None], states.failures[None], evaluation.score.shape[1], figures)
            stretch.append(statistics)
            generation += len(statistics.failures)
        return states, stretch

    def _after_review(self, states: RunState, generation: int) -> RunState | None:
        """As `Restarts` would leave them; or None if a restart gives some run's state other shapes."""
        reviewed, restarts = self.axis.over(self.algorithm.review, states.algorithm)
        marks = restarts.tolist() if isinstance(restarts, Tensor) else [restarts] * len(self.searches)
        if any(marks) and self.algorithm.has_individuals:
            return None
        for n, (search, mark) in enumerate(zip(self.searches, marks)):
            if mark:
                fresh = search.algorithm.restart(one_run(reviewed, n), search.restarts.initial(generation))
                if any(fresh[name].shape != whole.shape[1:] for name, whole in reviewed.items()):
                    return None
                reviewed = mapped(lambda whole, part, n=n: whole.select_scatter(part, 0, n), reviewed, fresh)
        return states._replace(algorithm=reviewed)


def step_all(axis: RunAxis, step: Step, states: RunState, *draws: Draws) -> tuple[RunState, Tensor, Evaluation]:
    return axis.over(step, states, *(some.through(batched) for some in draws))


def warn_all(searches: Sequence[Search], message: str) -> None:
    """It is said once, and kept among each run's notices."""
    searches[0].problem.warn(message)
    for search in searches[1:]:
        search.problem.warnings = [*search.problem.warnings, message]
