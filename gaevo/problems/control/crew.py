"""Shares a generation's episodes out among workers, where that is safe and pays. No result depends on it."""

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from typing import Any, Literal, NamedTuple

import numpy as np

from gaevo.core.errors import GaevoError, in_one_line
from gaevo.problems.control.rollouts import Episode, Policy, Rollouts
from gaevo.problems.pool import Pool, worker_count

Job = tuple[Policy, int]

HIRING = 0.2  # Seconds of play, before which `workers=auto` starts none.
SENDING = 0.001  # Seconds of play that are worth a message to a worker.


class Trial(NamedTuple):
    """An episode that was played here, and that workers are playing again."""

    pool: Pool
    replies: list[Future[Any]]
    expected: Episode


class Crew:
    """It plays by itself until workers have shown that they play the same. With `auto` it does not wait for them."""

    def __init__(
        self, rollouts: Rollouts, workers: int | Literal["auto"], note: Callable[[str], None], is_repeatable: bool
    ) -> None:
        self.rollouts, self.count, self.is_auto, self.note = rollouts, worker_count(workers), workers == "auto", note
        self.is_repeatable = is_repeatable
        self.pool: Pool | None = None
        self.trial: Trial | None = None
        self.seconds = 0.0
        self.pace = math.inf
        """Seconds that one process took for an episode, of late."""

    def play(self, jobs: Sequence[Job]) -> list[Episode]:
        episodes: list[Episode] = []
        while self.count > 1 and not self.pool and len(episodes) < len(jobs):
            episodes += self._timed(self.rollouts, [job := jobs[len(episodes)]], 1)
            self._recruit(job, episodes[-1])
        if not (rest := jobs[len(episodes) :]):
            return episodes
        if self.pool and not (self.is_auto and len(rest) * self.pace < 4 * self.count * SENDING):
            return episodes + self._timed(self._shared, rest, self.count)
        return episodes + self._timed(self.rollouts, rest, 1)

    def _timed(self, play: Callable[..., list[Episode]], jobs: Sequence[Job], processes: int) -> list[Episode]:
        began = time.perf_counter()
        episodes = play(jobs)
        seconds = time.perf_counter() - began
        self.seconds, self.pace = self.seconds + seconds, seconds * processes / len(jobs)
        return episodes

    def _shared(self, jobs: Sequence[Job]) -> list[Episode]:
        """The shares get smaller, so that the workers finish together though episodes differ in length."""
        assert self.pool
        shares, least = [], SENDING / self.pace
        while jobs:
            size = math.ceil(max(least, len(jobs) / (2 * self.count)))
            shares.append(jobs[:size])
            jobs = jobs[size:]
        return [episode for share in self.pool.map(shares) for episode in share]

    def _recruit(self, job: Job, episode: Episode) -> None:
        """The user's environment may not pickle, or may read something that only this process has."""
        try:
            if not self.trial and (self.seconds > HIRING or not self.is_auto):
                pool = Pool(self.rollouts, self.count, "environment")
                replies = [pool.submit(pool.executor(), [job], 0, sends_call=True) for _ in range(self.count)]
                self.trial = Trial(pool, replies, episode)
            if self.trial and (done := wait(self.trial.replies, 0 if self.is_auto else None).done):
                (again,), _ = done.pop().result()
                is_same = np.array_equal(_figures(again), _figures(self.trial.expected), equal_nan=True)
                if self.is_repeatable and not is_same:
                    raise ValueError("there the same seed gives another episode")
                self.pool = self.trial.pool
        except Exception as error:
            if not self.is_auto:
                advice = "Set workers=1, or let a function make all that the environment needs."
                raise GaevoError(f"a worker cannot play this environment. {in_one_line(error)}. {advice}") from None
            self.count = 1
            self.note(f"The environment is stepped in one process, since a worker would not do. {in_one_line(error)}")


def _figures(episode: Episode) -> np.ndarray:
    return np.append(episode.moments, [episode.total, episode.steps])
