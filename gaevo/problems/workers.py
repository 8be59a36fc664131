"""Scores individuals in other processes, through loky. A call has its own seed, so where it runs changes nothing."""

import os
import sys
import sysconfig
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from functools import partial
from pathlib import Path
from typing import Any

import cloudpickle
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
from gaevo.problems.user_fitness import UserFitness

Job = tuple[int, Tensor, int]
"""A number to know it by, a genome and a seed."""

IDLE_SECONDS = 60  # After these a worker leaves. Until then the next run finds it ready.
QUICK = 0.5  # Seconds. If calls take less, each worker has another one waiting.
THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


class Workers:
    def __init__(self, function: UserFitness, count: int) -> None:
        import loky  # Late, since few runs need it.

        self.function, self.is_plain = function, function.is_plain
        call = partial(worker.plain_call, function.function) if self.is_plain else partial(_whole_call, function)
        try:
            self.pickled = cloudpickle.dumps(call)
        except Exception as error:
            raise GaevoError(
                f"workers is {count}, but the fitness cannot be sent to another process. {in_one_line(error)}. "
                "Let the function open or make that object itself."
            ) from None
        self.count, self.name, self.is_quick = count, uuid.uuid4().hex, False
        # loky would take loading PyTorch, or the function's data, for a leak, and replace its workers again and again.
        wanted = dict.fromkeys(THREADS, str(max(1, loky.cpu_count() // count))) | {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e18"}
        env = {name: value for name, value in wanted.items() if name not in os.environ}
        self.options = {
            "timeout": IDLE_SECONDS,
            "initializer": worker.begin,
            "initargs": (_surroundings(),),
            "env": env,
        }

    def each(self, jobs: Iterator[Job], interrupted: Callable[[], bool] | None) -> Iterator[tuple[int, Evaluation]]:
        """The answers, as they come. If a call or the `jobs` raise, the calls under way are finished first."""
        import loky

        pool = loky.get_reusable_executor(self.count, **self.options)
        pending: dict[Future[Any], Job] = {}
        failure: Exception | None = None

        def send(job: Job, pickled: bytes | None = None) -> None:
            subject = self.function.as_given(job[1]) if self.is_plain else job[1].cpu().numpy()
            pending[pool.submit(worker.answer, self.name, pickled, subject, job[2])] = job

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
                        send(job, self.pickled)
        finally:
            if pending:  # Nobody is waiting for those any more.
                self.dismiss()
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

    def dismiss(self) -> None:
        import loky

        loky.get_reusable_executor(self.count, **self.options).shutdown(kill_workers=True)


def _explained(error: Exception, interrupted: Callable[[], bool] | None) -> Exception:
    if not isinstance(error, BrokenExecutor):
        return error
    if interrupted and interrupted():
        return Halt("signal")
    return GaevoError(f"a worker died, by a crash or for lack of memory. Try workers=1. {in_one_line(error)}")


def _surroundings() -> int:
    """It changes with what a worker would go on holding: the folder, the environment, and the user's own modules."""
    libraries = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
    files = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
    own = sorted(file for file in files if isinstance(file, str) and not file.startswith(libraries))
    edits = [(path, path.stat().st_mtime_ns) for path in map(Path, own) if path.exists()]
    return hash(repr((Path.cwd(), sys.path, sorted(os.environ.items()), edits)))


def _whole_call(function: UserFitness, genome: np.ndarray, seed: int) -> Evaluation:
    return GAEVO.call(function.one, torch.from_numpy(genome).to(function.device), seed)
