"""What a run may spend on a function of the user's, in calls and in time."""

import math
import time
from collections.abc import Callable

from gaevo.core.errors import GaevoError
from gaevo.core.state import Stateful

LEAST = 10  # Calls. Trying the function out may take nearly that many.
VALIDATION_PARTS = 16  # Under noise, a validation takes at most one part in this many of `evaluations`.
TEST_PARTS = 10
LEAST_TESTS = 2  # Calls, without which a noisy champion's figure would have no error.
TEST_REPEATS = 4  # For each one behind a validation score.
TIGHT = 100  # With fewer evaluations, an exact function's validation and test make two calls each, and not three.
ENDING_SHARE = 0.2  # The most of `time_limit` that is kept for the closing validation and the test.


class Halt(Exception):
    """A limit or a signal has come between two calls. Its argument is the reason to stop."""


class Budget(Stateful):
    """A call is one individual handed to the function. The search leaves a `reserve` of them for the run's ending."""

    remembered = ("calls", "planned", "has_searched")

    def __init__(self, evaluations: int | None, time_limit: float | None, workers: int) -> None:
        self.limit, self.time_limit, self.workers = evaluations or math.inf, time_limit or math.inf, workers
        self.one_by_one = False
        """Whether the function takes one individual, so that a run can stop between its calls."""
        self.planned = self.limit
        """The limit when the run began. Validations are sized by it, and must stay comparable if it changes."""
        self.calls = 0
        self.has_searched = False
        """Whether a whole generation has been scored."""
        self.repeats = self.candidates = self.tests = self.reserve = self.whole_reserve = 0
        self.origin = math.inf
        """When the run's clock stood at zero. Until that is set, there is no hurry."""
        self.interrupted: Callable[[], bool] | None = None

    @property
    def left(self) -> float:
        return self.limit - self.reserve - self.calls

    def require_least(self) -> None:
        if self.limit < LEAST:
            raise GaevoError(
                f"evaluations is {self.limit}, but it counts every call of problem.fitness, checks included, and "
                f"must be at least {LEAST}."
            )

    def plan(self, noisy: bool, repeats: int, several_objectives: bool) -> None:
        """Size a validation, which makes `repeats` calls for each of its `candidates`, and the test."""
        planned, limit = int(min(self.planned, 1e12)), int(min(self.limit, 1e12))
        if noisy:
            allowance = max(4, planned // VALIDATION_PARTS)
            self.repeats = min(repeats, max(2, allowance // 4))
            self.candidates = min(allowance // self.repeats, 1024 if several_objectives else 8)
            self.tests = min(TEST_REPEATS * repeats, max(LEAST_TESTS, limit // TEST_PARTS))
        else:  # The best so far and a strategy's centres; and enough tests to show noise that was missed.
            self.repeats, self.candidates = 1, 2 if planned < TIGHT else 3
            self.candidates = 0 if several_objectives else self.candidates  # A front's scores are known already.
            self.tests = LEAST_TESTS if limit < TIGHT else 3
        self.reserve = self.whole_reserve = self.repeats * self.candidates + self.tests

    def release_validation(self) -> None:
        self.reserve = self.tests

    def spend(self, calls: int, whatever_the_time: bool = False) -> None:
        """Count calls that are about to be made, or raise `Halt`."""
        if reason := self.reason_to_refuse(calls, whatever_the_time):
            raise Halt(reason)
        self.calls += calls

    def reason_to_refuse(self, calls: int, whatever_the_time: bool = False) -> str | None:
        if calls > self.left:
            return "evaluations"
        if whatever_the_time or not self.one_by_one:
            return None
        if self.interrupted and self.interrupted():
            return "signal"
        seconds = time.perf_counter() - self.origin
        if seconds < 0 or self.time_limit == math.inf:
            return None
        pace = seconds / max(1, self.calls) * min(self.workers, max(1, self.calls))  # Of one call.
        # Where the whole ending would take more than its share of the time, each part of it shrinks alike.
        shrinkage = min(1, ENDING_SHARE * self.time_limit / max(pace * self.whole_reserve, 1e-9))
        ending = pace * max(shrinkage * self.reserve, min(self.reserve, LEAST_TESTS))
        return "time_limit" if seconds + ending >= self.time_limit else None
