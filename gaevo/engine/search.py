"""The one loop."""

import math
import time
from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor

from gaevo.algorithms.base import Algorithm
from gaevo.core.low_rank import as_genomes
from gaevo.core.offspring import Offspring
from gaevo.core.state import Stateful, on_cpu
from gaevo.engine import validation
from gaevo.engine.champion import Champion
from gaevo.engine.failures import MOST_IN_A_ROW, Failures, look_elsewhere
from gaevo.engine.record import Record
from gaevo.engine.scoring import Scorer
from gaevo.engine.start import Start
from gaevo.engine.streams import Streams
from gaevo.engine.unfinished import Unfinished
from gaevo.problems.base import Cases, Problem, first_objective
from gaevo.problems.budget import Halt


class Search(Stateful):
    """An algorithm at work on a problem, and how far it has come."""

    optional = ("validation_due", "validated_record", "failing")
    remembered = (
        *("algorithm", "problem", "champion", "start", "record", "failures", "unfinished"),
        *("evaluations", "seconds", "non_finite", *optional),
    )

    def __init__(
        self,
        problem: Problem,
        algorithm: Algorithm,
        score: Scorer,
        streams: Streams,
        champion: Champion,
        start: Start,
        validate_every: int,
    ) -> None:
        self.problem, self.algorithm, self.score, self.streams = problem, algorithm, score, streams
        self.champion, self.start = champion, start
        self.validate_every = 1 if problem.carried else validate_every  # What was trained is kept no longer.
        self.record, self.failures = Record(problem.space, problem.dtype), Failures(problem)
        self.unfinished = Unfinished(score)
        self.trained: Tensor | None = None
        self.tried: tuple[Tensor, Tensor] | None = None
        """The genomes on which the problem tried the user's function, and their scores."""
        self.validated_record = math.inf
        """The record's cost when it was last validated."""
        self.evaluations = 0
        self.seconds = 0.0
        self.non_finite = torch.zeros((), dtype=torch.int64, device=problem.space.device)
        self.validation_due = len(start.genomes) > 0
        self.failing = True
        """Whether the host last saw a generation with no finite score. While so, it looks at every one."""
        self.halted: str | None = None
        """A reason to stop that came up inside a generation or a validation."""
        self._origin = 0.0

    @property
    def generation(self) -> int:
        """How many generations are finished."""
        return self.algorithm.generation

    @property
    def time_to_validate(self) -> bool:
        return self.generation % self.validate_every == 0

    def load_state_dict(self, state: Mapping[str, Tensor | float], prefix: str = "") -> None:
        self.validation_due = False
        super().load_state_dict(state, prefix)
        if self.problem.budget:
            self.problem.budget.calls = max(self.problem.budget.calls, self.evaluations)

    def run(self, reason_to_stop: Callable[["Search"], str | None], observers: Sequence["Observer"]) -> str:
        self.start_clock()
        if self.validation_due:
            self._conclude(observers)
        while not (reason := reason_to_stop(self)):
            try:
                self.step()
            except Halt as halt:
                self.halted = halt.args[0]
                self.read_clock()
                continue
            self.validation_due = self.time_to_validate
            if self.failing or self.validation_due:
                self._heed_failures()
            self._conclude(observers)
        return reason

    def step(self) -> None:
        """One generation, with no trip to the host."""
        self.streams.begin(self.generation + 1)
        offspring = self.algorithm.ask()
        scores = self._score(offspring, self.problem.draw_cases(len(offspring), self.streams.cases))
        every = self.problem.costs(scores, self.problem.fitness)
        costs = first_objective(every)
        if self.problem.budget or not (self.problem.noisy or self.problem.carried):
            self.record.offer(offspring, costs)
        if self.failures.count(offspring, scores, costs):
            self.non_finite = self.non_finite + self.failures.latest
        self.algorithm.tell(every if self.algorithm.objectives > 1 else costs)
        self.trained = scores if self.problem.carried else None
        self.evaluations += len(costs)

    def closing_champion(self) -> Champion:
        return validation.closing_champion(self)

    def start_clock(self) -> None:
        self._origin = time.perf_counter() - self.seconds
        if self.problem.budget:
            self.problem.budget.origin = self._origin

    def read_clock(self) -> None:
        self.seconds = time.perf_counter() - self._origin - self.score.compiler.seconds

    def take_stock(self) -> None:
        """Bring the clock and the record up to date halfway through a generation."""
        self.read_clock()
        unfinished, device = self.unfinished, self.streams.device
        if unfinished.offspring is not None:
            self.take_in(unfinished.offspring, unfinished.scores.to(device))
            if self.problem.others:
                unfinished.genomes = as_genomes(unfinished.offspring.take(unfinished.done.nonzero()[:, 0].to(device)))

    def take_in(self, offspring: Offspring, scores: Tensor) -> None:
        """Scores from outside a finished generation, with NaN where there is none. The algorithm is not told."""
        self.record.offer(offspring, first_objective(self.problem.costs(scores, self.problem.fitness)))
        self.failures.look_for_infinity(offspring, scores)

    def paths_of_a_generation(self) -> list[str]:
        """The state that has to be saved as the last generation left it. The rest may be saved as it is by then."""
        ongoing = ("seconds", "problem.budget.", "unfinished.", "record.", "failures.infinite.")
        return [path for path in self.paths() if not (self.problem.budget and path.startswith(ongoing))]

    def agree_with_leader(self) -> None:
        """After the first rank alone has called the user's code, whose noise may differ from process to process."""
        ranks, problem = self.score.ranks, self.problem
        if ranks.size == 1:
            return
        state, bulky = self.state_dict(), ("algorithm.", "problem.model.") if self.generation else ()
        shared = ranks.broadcast(on_cpu({name: x for name, x in state.items() if not name.startswith(bulky)}))
        if ranks.rank:
            self.load_state_dict(state | shared)
            problem.prepare()
            self.algorithm.noisy = problem.noisy

    def _score(self, offspring: Offspring, cases: Cases) -> Tensor:
        budget = self.problem.budget
        if not budget:
            return self.score(offspring, cases)
        # A batch that is cut may round or draw otherwise, so only a first generation is.
        if (
            not budget.one_by_one
            and not len(self.unfinished.done)
            and (self.generation or len(offspring) <= budget.left)
        ):
            budget.spend(len(offspring))
            return self.score(offspring, cases)
        try:
            scores = self.unfinished.finish(offspring, cases, budget)
        except BaseException:
            self.take_stock()
            raise
        self.unfinished.clear()
        return scores

    def _heed_failures(self) -> None:
        in_a_row = int(self.failures.in_a_row)
        self.failing = in_a_row > 0
        if self.failing:
            genome = self.champion.genome[: self.problem.space.size]
            best = genome[None] if len(genome) else self.record.genomes
            look_elsewhere(self.algorithm, in_a_row, best, self.streams)
        if self.failing and in_a_row % MOST_IN_A_ROW == 0:  # So a resumed run has as many again.
            self.halted = "no_finite_score"

    def _conclude(self, observers: Sequence["Observer"]) -> None:
        """The generation stands, and the observers hear of it, even if its validation is cut short."""
        try:
            if self.validation_due:
                self._validate()
        finally:
            self.read_clock()
            for observer in observers:
                observer(self)

    def _validate(self) -> None:
        """The user's function is called by one rank only, since every call counts."""
        try:
            if not (self.problem.budget and self.score.ranks.rank):
                validation.validate(self)
                self.validation_due = False
        except Halt as halt:
            self.halted = halt.args[0]
        if self.problem.budget or not self.generation:
            self.agree_with_leader()


Observer = Callable[[Search], None]
"""Called after each generation, and after the validation of a start. It may look, and must change nothing."""
