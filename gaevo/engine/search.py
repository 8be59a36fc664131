"""The one loop: a stretch of generations, perhaps a validation, and then the observers."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from itertools import groupby
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gaevo.algorithms.base import Algorithm, State, attributes
from gaevo.core.answer import Evaluation
from gaevo.core.errors import GaevoError
from gaevo.core.low_rank import as_genomes
from gaevo.core.offspring import as_offspring
from gaevo.core.state import Stateful, on_cpu
from gaevo.engine import validation
from gaevo.engine.archives import Archive
from gaevo.engine.compiling import Compiler
from gaevo.engine.restarts import MOST_IN_A_ROW, Restarts
from gaevo.engine.schedule import Schedule
from gaevo.engine.scoring import Scorer, score_block
from gaevo.engine.step import RunState, Step
from gaevo.engine.stopping import Stopping
from gaevo.engine.stretch import MOST_GENERATIONS, CompiledLoop, Statistics, on_host
from gaevo.engine.unfinished import Unfinished
from gaevo.problems.base import Problem
from gaevo.problems.budget import Halt

PURE = {"problem", "algorithm", "model", "init"}  # The user's code in these places may run inside a compiled loop.
LONGEST_STRETCH = 0.05  # Seconds, so that signals and time limits are seen. Where a stretch is cut changes nothing.


class Search(Stateful):
    """An algorithm at work on a problem, and how far it has come."""

    remembered = (
        *("state", "generation", "evaluations", "env_steps", "non_finite", "seconds", "failing"),
        *("problem", "archive", "start", "unfinished", "validation_due", "validated_record", "is_put_off"),
    )

    def __init__(
        self,
        problem: Problem,
        algorithm: Algorithm,
        scorer: Scorer,
        restarts: Restarts,
        archive: Archive,
        schedule: Schedule,
        compiler: Compiler,
        users_code: set[str],
    ) -> None:
        """`users_code` names the settings that point to the user's own code."""
        self.problem, self.algorithm, self.scorer, self.restarts = problem, algorithm, scorer, restarts
        self.archive, self.schedule, self.users_code = archive, schedule, users_code
        self.streams, self.start, self.ranks = restarts.streams, restarts.start, scorer.ranks
        self.unfinished, self.compiler = Unfinished(scorer), compiler
        self.step = Step(problem, algorithm, self.unfinished if problem.budget else scorer)
        self.state = RunState.empty(problem.space, problem.workload.dtype)
        self.generation = self.evaluations = self.env_steps = self.non_finite = 0
        self.seconds = self._origin = 0.0
        self.stretch: list[Statistics] = []
        """The generations since the observers were last called."""
        self.parents: State | None = None
        """The state from which the last stretch began, for an algorithm that keeps no individuals."""
        self.choice: dict[str, Any] = {}
        """The settings that stand for `algorithm=auto`, if that was asked for."""
        self.trained: tuple[Tensor, Evaluation] | None = None
        """The last generation, where scoring trains weights."""
        self.validation_due = len(self.start.genomes) > 0
        self.is_put_off = False
        """Whether this generation's validation is left out, since the problem's allowance does not cover it."""
        self.validated_record = math.inf
        """The record's cost when it was last validated."""
        self.failing = False
        """Whether the host last saw a generation with no finite score. While so, it looks at every one."""
        self.halted: str | None = None
        """A reason to stop that came up inside a generation or a validation."""
        self._loop: CompiledLoop | None = None
        self._is_compiled, self._pace = False, math.inf
        self._attributes = attributes(algorithm) if "algorithm" in users_code else None

    @property
    def time_to_validate(self) -> bool:
        return self.schedule.validates(self.generation) and not self.is_put_off

    def run(
        self,
        stopping: Stopping,
        observers: Sequence["Observer"] = (),
        interrupted: Callable[[], str | None] = lambda: None,
        pause_every: int | None = None,
    ) -> str:
        """Gives the reason that it stopped. Observers are sure to be called at each multiple of `pause_every`."""
        self.begin(observers)
        while not (reason := self.ranks.first_reason(interrupted() or stopping(self))):
            self.run_stretch(stopping, observers, pause_every)
        return reason

    def begin(self, observers: Sequence["Observer"]) -> None:
        """Start the clock, and hold any validation that is due."""
        self.start_clock()
        if self.validation_due:
            self.stretch = on_host([_statistics([self.state], 0)]) if self.generation else []
            self.validate_and_notify(observers)

    def run_stretch(self, stopping: Stopping, observers: Sequence["Observer"], pause_every: int | None) -> None:
        """One stretch, and what follows it."""
        count, self.stretch = self.length(stopping, pause_every, self.algorithm.review_every), []
        try:
            self.advance(count)
        except Halt as halt:
            self.halted = halt.args[0]
        finally:
            if self.stretch:  # The generations that were finished stand, whatever became of the next.
                self.validate_and_notify(observers)
        self.read_clock()

    def take(self, state: RunState, stretch: list[Statistics], seconds: float, compile_seconds: float) -> None:
        """A stretch that a batch has made for this search, and its share of the time."""
        self.stretch, generation = [], self.generation
        self._commit(state, stretch)
        self.seconds, self._pace = self.seconds + seconds, max(1e-9, seconds / (self.generation - generation))
        self.compiler.seconds += compile_seconds

    def validate_and_notify(self, observers: Sequence["Observer"], scores: Tensor | None = None) -> None:
        """The observers hear of the stretch even if its validation is cut short. A batch may bring its `scores`."""
        try:
            if any(statistics.evaluations for statistics in self.stretch):
                self.non_finite += sum(sum(statistics.failures.tolist()) for statistics in self.stretch)
                if allowance := self.problem.allowance:
                    self.is_put_off = allowance.puts_off_validation(len(validation.contenders(self)))
                self.validation_due = self.time_to_validate
                if self.failing or self.validation_due or self.generation == 1:
                    in_a_row = int(self.state.failed_in_a_row)
                    self.failing = in_a_row > 0
                    if self.failing and in_a_row % MOST_IN_A_ROW == 0:  # So a resumed run has as many again.
                        self.halted = "no_finite_score"
            if self.validation_due:
                self.ranks.require_same(self.state.algorithm)
                validation.validate(self, scores)
        finally:
            self.read_clock()
            for observer in observers:
                observer(self)

    def advance(self, count: int = 1) -> None:
        """Up to `count` generations, with one trip to the host at their end."""
        state, began, compiling = self.prepared(), time.perf_counter(), self.compiler.seconds
        self.parents = None if self.algorithm.has_individuals or self.problem.space.is_large else state.algorithm
        state = self._unshared(state)
        with self.algorithm.overwriting():
            if not self._is_compiled and self.generation >= self.schedule.compile_from:
                self._compile(state)
            if self._loop and self._loop.fits(state):
                state, statistics = self._loop(state, self.generation + 1, count)
                self._commit(state, on_host([statistics]))
            else:
                self._advance_eagerly(state, 1 if self._loop else count)
        if self._attributes is not None and (changed := attributes(self.algorithm).items() - self._attributes.items()):
            raise GaevoError(
                f"the algorithm changes self.{min(changed)[0]}, which resuming would lose. Keep it in the state."
            )
        done = sum(len(statistics.failures) for statistics in self.stretch)
        self._pace = max(1e-9, time.perf_counter() - began - self.compiler.seconds + compiling) / done

    def prepared(self) -> RunState:
        """The state that the next generation begins from, after any restart that is due."""
        champion = self.archive.members[0, : self.problem.space.size] if len(self.archive.members) else None
        return self.restarts.applied(self.algorithm, self.state, self.generation, self.failing, champion)

    def genomes(self) -> Tensor:
        """Those whose costs are in the state, after a stretch of one generation. A strategy's are drawn again."""
        if self.algorithm.has_individuals:
            return self.state.algorithm["genomes"].flatten(0, -2)
        if self.problem.space.is_large:
            raise GaevoError("the genomes of so large a network are never written out. A callback has their scores.")
        if self.parents is None:
            return self.state.record.genome[:0]
        proposal = self.algorithm.propose(self.parents, self.streams.begin(self.generation)[0])
        return as_genomes(as_offspring(proposal.offspring).make())[: proposal.scored]

    def start_clock(self) -> None:
        self._origin = time.perf_counter() - self.seconds - self.compiler.seconds
        if self.problem.budget:
            self.problem.budget.origin = self._origin

    def read_clock(self) -> None:
        self.seconds = time.perf_counter() - self._origin - self.compiler.seconds

    def note_partial_generation(self) -> None:
        """Bring the clock and the record up to date halfway through a generation."""
        self.read_clock()
        if scored := self.unfinished.so_far():
            self.state = self.state.with_records_from(*scored, self.problem.measures)

    def agree_with_leader(self) -> None:
        """After the first rank alone has called the user's code, whose noise may differ from process to process."""
        if self.ranks.size == 1:
            return
        entries, bulky = self.state_dict(), ("state.algorithm.", "problem.model.") if self.generation else ()
        shared = self.ranks.broadcast(on_cpu({name: x for name, x in entries.items() if not name.startswith(bulky)}))
        if self.ranks.rank:
            self.load_state_dict(entries | shared, self.streams.device)
            self.problem.prepare(self.restarts.initial(-1))
            self.algorithm.noisy = self.problem.noisy

    def length(self, stopping: Stopping, *pauses: int | None) -> int:
        """How many generations the next stretch may have. It does not pass a multiple of any of the `pauses`."""
        is_slow = self.problem.one_by_one or self.problem.allowance
        if self.failing or not self.generation or self.ranks.size > 1 or is_slow:
            return 1
        ends = [self.schedule.until_validation(self.generation), stopping.generations_left(self), MOST_GENERATIONS]
        ends += [LONGEST_STRETCH / self._pace]
        ends += [every - self.generation % every for every in pauses if every]
        ends += [self.schedule.compile_from - self.generation] if self.generation < self.schedule.compile_from else []
        return max(1, int(min(ends)))

    def _unshared(self, state: RunState) -> RunState:
        """With a copy of what the algorithm overwrites; for a large network, only if that is the champion or start."""
        own = {name: state.algorithm[name] for name in self.algorithm.overwrites}
        if self.problem.space.is_large:
            kept = {x.data_ptr() for x in (self.archive.members, self.archive.witnesses, self.start.genomes)}
            own = {name: x for name, x in own.items() if x.data_ptr() in kept}
        return state._replace(algorithm=state.algorithm | {name: x.clone() for name, x in own.items()})

    def release(self) -> None:
        """Free a large network's genomes once the run has ended, to make room for the user's copy."""
        self.state, self.start.genomes = self.state._replace(algorithm={}), self.state.record.genome
        self.archive.forget()

    def _advance_eagerly(self, state: RunState, count: int) -> None:
        # Inference mode saves a fifth of each call, but the user's code might want gradients through its tensors.
        # A fitness function is called outside it.
        is_inference = not self.users_code or (self.users_code == {"problem.fitness"} and not self._is_compiled)
        finished = []
        try:
            with torch.inference_mode() if is_inference else nullcontext():
                for generation in range(self.generation + 1, self.generation + 1 + count):
                    state, genomes, evaluation = self.step(state, *self.streams.begin(generation))
                    self.trained = None if evaluation.trained_weights is None else (genomes, evaluation)
                    finished.append((_Outcome(state.costs, state.failures, state.figures), len(evaluation.score)))
        finally:
            for (_, _, scored), alike in groupby(finished, lambda x: (len(x[0].costs), len(x[0].figures), x[1])):
                self._commit(state, on_host([_statistics([outcome for outcome, _ in alike], scored)]))
            self.note_partial_generation()

    def _commit(self, state: RunState, stretch: list[Statistics]) -> None:
        self.state, self.stretch = state, self.stretch + stretch
        self.generation += sum(len(statistics.failures) for statistics in stretch)
        self.evaluations += sum(len(statistics.failures) * statistics.evaluations for statistics in stretch)
        if state.totals:
            self.env_steps = int(stretch[-1].metrics["env_steps"][-1])
            self.problem.adapt(state.totals)

    def _compile(self, state: RunState) -> None:
        """The whole stretch, or where the host has a part in each generation, the scoring of a block."""
        self._is_compiled, is_one_block = True, self.algorithm.size <= self.scorer.block_size and self.ranks.size == 1
        if self.problem.model and not self.problem.model.can_compile:
            self.problem.warn("A module that is large, has caches, or cannot be batched is not compiled.")
            return
        if self.problem.compile_itself(self.compiler):
            return
        is_pure = self.users_code <= PURE and not self.problem.workload.on_host
        if is_one_block and is_pure and self.algorithm.compiles:
            step = Step(self.problem, self.algorithm, self.scorer.in_one_block())
            loop = CompiledLoop(step, self.streams, state, self.generation, self.compiler, self.algorithm.overwrites)
            self._loop = loop if loop.run else None
        if not self._loop:
            self.scorer.score_block = self.compiler.function(score_block)


class _Outcome(NamedTuple):
    costs: Tensor
    failures: Tensor
    figures: dict[str, Tensor]


def _statistics(generations: Sequence[_Outcome | RunState], evaluations: int) -> Statistics:
    costs, failures = torch.stack([x.costs for x in generations]), torch.stack([x.failures for x in generations])
    metrics = {name: torch.stack([x.figures[name] for x in generations]) for name in generations[0].figures}
    return Statistics(costs, failures, evaluations, metrics)


Observer = Callable[[Search], None]
"""Called after each stretch, and after the validation of a start. It may look, and must change nothing."""
