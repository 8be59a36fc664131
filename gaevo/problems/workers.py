"""Scores individuals in other processes. A call has its own seed, so where it runs changes nothing."""

from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gaevo.core.answer import Evaluation
from gaevo.core.devices import CPU
from gaevo.core.errors import GaevoError, in_one_line
from gaevo.core.users_code import GAEVO
from gaevo.problems import worker
from gaevo.problems.answers import checked_answer
from gaevo.problems.budget import Halt
from gaevo.problems.pool import DIED, Pool
from gaevo.problems.user_fitness import UserFitness

Job = tuple[int, Tensor, int]
"""A number to know it by, a genome and a seed."""

QUICK = 0.5  # Seconds. If calls take less, each worker has another one waiting.


class Workers:
    def __init__(self, function: UserFitness, count: int) -> None:
        self.function, self.is_plain = function, function.is_plain
        call = partial(worker.plain_call, function.function) if self.is_plain else partial(_whole_call, function)
        self.pool, self.count, self.is_quick = Pool(call, count, "fitness"), count, False

    def each(self, jobs: Iterator[Job], interrupted: Callable[[], bool] | None) -> Iterator[tuple[int, Evaluation]]:
        """The answers, as they come. If a call or the `jobs` raise, the calls under way are finished first."""
        executor = self.pool.executor()
        pending: dict[Future[Any], Job] = {}
        failure: Exception | None = None

        def send(job: Job, sends_call: bool = False) -> None:
            subject = self.function.as_given(job[1]) if self.is_plain else job[1].cpu().numpy()
            pending[self.pool.submit(executor, subject, job[2], sends_call)] = job

        try:
            while True:
                try:
                    while not failure and len(pending) < self.count * (1 + self.is_quick) and (job := next(jobs, None)):
                        send(job)
                except Exception as error:
                    failure = error
                if not pending:
                    break
                for future in wait(pending, return_when=FIRST_COMPLETED).done:
                    job = pending.pop(future)
                    try:
                        evaluation = self._received(future, job[1])
                    except Exception as error:
                        failure = failure or _explained(error, interrupted)
                        continue
                    if evaluation is not None:
                        yield job[0], evaluation
                    elif not failure:
                        send(job, sends_call=True)
        finally:
            if pending:  # Nobody is waiting for those any more.
                self.pool.dismiss()
        if failure:
            raise failure

    def _received(self, future: Future[Any], genome: Tensor) -> Evaluation | None:
        """None, if the worker has yet to be sent the function."""
        try:
            if (reply := future.result()) is None:
                return None
            self.is_quick = reply[1] < QUICK
            return checked_answer(reply[0], (), self.function.objectives, CPU)
        except Exception as error:
            if not hasattr(error, "genomes"):
                self.function.say_which(error, genome[None])
            raise


def _explained(error: Exception, interrupted: Callable[[], bool] | None) -> Exception:
    if not isinstance(error, BrokenExecutor):
        return error
    if interrupted and interrupted():
        return Halt("signal")
    return GaevoError(f"{DIED} {in_one_line(error)}")


def _whole_call(function: UserFitness, genome: np.ndarray, seed: int) -> Evaluation:
    return GAEVO.call(function.one, torch.from_numpy(genome).to(function.device), seed)
