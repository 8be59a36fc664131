"""The one loop."""

import time
from collections.abc import Callable, Sequence
from copy import copy

import torch
from torch import Tensor

from gaevo.algorithms.base import Algorithm
from gaevo.engine.champion import Champion, Front
from gaevo.engine.scoring import Scorer
from gaevo.engine.streams import Streams
from gaevo.problems.base import Problem
from gaevo.state import Stateful


class Search(Stateful):
    """An algorithm at work on a problem, and how far it has come."""

    remembered = ("algorithm", "problem", "champion", "evaluations", "seconds", "non_finite", "barren")

    def __init__(
        self, problem: Problem, algorithm: Algorithm, score: Scorer, streams: Streams, validate_every: int
    ) -> None:
        self.problem, self.algorithm, self.score, self.streams = problem, algorithm, score, streams
        self.validate_every = 1 if problem.carried else validate_every  # What was trained is kept no longer.
        self.champion = Front(problem, algorithm.size) if problem.others else Champion(problem)
        self._trained: Tensor | None = None
        self.evaluations = 0
        self.seconds = 0.0
        # These stay on the device until the next validation.
        self.non_finite = torch.zeros((), dtype=torch.int64, device=problem.space.device)
        self.barren = self.non_finite.bool()  # Whether some generation had no finite score at all.
        self.stranded = False  # The same, once the host knows.

    @property
    def generation(self) -> int:
        """How many generations are finished."""
        return self.algorithm.generation

    @property
    def time_to_validate(self) -> bool:
        return self.generation % self.validate_every == 0

    def run(self, reason_to_stop: Callable[["Search"], str | None], observers: Sequence["Observer"]) -> str:
        origin = time.perf_counter() - self.seconds
        while not (reason := reason_to_stop(self)):
            self.step()
            if self.time_to_validate:
                self.validate()
            self.seconds = time.perf_counter() - origin - self.score.compiler.seconds
            for observer in observers:
                observer(self)
        return reason

    def step(self) -> None:
        """One generation, with no trip to the host."""
        self.streams.begin(self.generation + 1)
        brood = self.algorithm.ask()
        scores = self.score(brood, self.problem.draw_cases(len(brood), self.streams.cases))
        every = self.problem.costs(scores, self.problem.fitness)
        costs = every[:, 0].contiguous() if self.problem.others else every
        self.algorithm.tell(every if self.algorithm.objectives > 1 else costs)
        self._trained = scores if self.problem.carried else None
        failures = costs.isposinf().sum()
        self.evaluations += len(costs)
        self.non_finite = self.non_finite + failures
        self.barren = self.barren | (failures == len(costs))

    def validate(self) -> None:
        candidates = self.algorithm.candidates() if self._trained is None else self._trained
        self.champion.challenge(candidates, self.generation)
        self.problem.meet(candidates)
        if self.barren:
            self.stranded, self.barren = True, ~self.barren

    def closing_champion(self) -> Champion:
        """The champion after one last validation, which the search does not remember.

        If it did, a run that was stopped and resumed would differ from one that was not.
        """
        champion = copy(self.champion)
        if not self.time_to_validate:
            champion.challenge(self.algorithm.candidates(), self.generation)
        return champion


Observer = Callable[[Search], None]
"""Called after each generation. It may look, and must change nothing."""
