"""Scores individuals in other processes, through loky. A call has its own seed, so where it runs changes nothing."""

import os
import pickle
import signal
import sys
import sysconfig
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from typing import Any

import cloudpickle
import numpy as np
import torch
from torch import Tensor

from gaevo.core.errors import GaevoError, in_one_line
from gaevo.core.evaluation import Evaluation
from gaevo.core.users_code import GAEVO
from gaevo.problems.budget import Halt
from gaevo.problems.user_fitness import UserFitness

Job = tuple[int, Tensor, int]
"""A number to know it by, a genome and a seed."""

IDLE_SECONDS = 60  # After these a worker leaves. Until then the next run finds it ready.
QUICK = 0.5  # Seconds. If calls take less, each worker has another one waiting.
THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")

_held: dict[str, UserFitness] = {}  # In a worker: the function of the run that it last served.


class Workers:
    def __init__(self, function: UserFitness, count: int) -> None:
        import loky  # Late, since few runs need it.

        try:
            self.pickled = cloudpickle.dumps(function)
        except Exception as error:
            raise GaevoError(
                f"workers is {count}, but the fitness cannot be sent to another process. {in_one_line(error)}. "
                "Let the function open or make that object itself."
            ) from None
        self.count, self.name, self.is_quick = count, uuid.uuid4().hex, False
        threads = {name: str(max(1, loky.cpu_count() // count)) for name in THREADS if name not in os.environ}
        self.options = {"timeout": IDLE_SECONDS, "initializer": _begin, "initargs": (_surroundings(),), "env": threads}

    def each(self, jobs: Iterator[Job], interrupted: Callable[[], bool] | None) -> Iterator[tuple[int, Evaluation]]:
        """The answers, as they come. If a call or the `jobs` raise, the calls under way are finished first."""
        import loky

        pool = loky.get_reusable_executor(self.count, **self.options)
        pending: dict[Future[Any], Job] = {}
        failure: Exception | None = None

        def send(job: Job, pickled: bytes | None = None) -> None:
            pending[pool.submit(_score, self.name, pickled, job[1].cpu().numpy(), job[2])] = job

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
                    if (raised := future.exception()) is not None:
                        failure = failure or _explained(raised, interrupted)
                    elif (answer := future.result()) is None:
                        send(job, self.pickled)
                    else:
                        self.is_quick = answer[1] < QUICK
                        yield job[0], answer[0]
        finally:
            if pending:  # Nobody is waiting for those any more.
                self.dismiss()
        if failure:
            raise failure

    def dismiss(self) -> None:
        import loky

        loky.get_reusable_executor(self.count, **self.options).shutdown(kill_workers=True)


def _explained(error: BaseException, interrupted: Callable[[], bool] | None) -> Exception:
    if isinstance(error, Exception) and not isinstance(error, BrokenExecutor):
        return error
    if interrupted and interrupted():
        return Halt("signal")
    return GaevoError(f"a worker died, by a crash or for lack of memory. Try workers=1. {in_one_line(error)}")


def _surroundings() -> int:
    """It changes with what a worker would go on holding: the folder, the environment, and the user's own modules."""
    libraries = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
    files = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
    own = sorted(file for file in files if isinstance(file, str) and not file.startswith(libraries))
    edits = [(file, os.stat(file).st_mtime_ns) for file in own if os.path.exists(file)]  # noqa: PTH110, PTH116
    return hash(repr((os.getcwd(), sys.path, sorted(os.environ.items()), edits)))  # noqa: PTH109


def _begin(surroundings: int) -> None:
    """loky replaces its workers when this argument changes. A signal is for the run, which lets them finish."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    GAEVO.apply()


def _score(name: str, pickled: bytes | None, genome: np.ndarray, seed: int) -> tuple[Evaluation, float] | None:
    """The answer and the seconds that it took; or None, to ask for the function."""
    if name not in _held:
        if pickled is None:
            return None
        _held.clear()
        _held[name] = pickle.loads(pickled)
    began = time.perf_counter()
    try:
        return _held[name].one(torch.from_numpy(genome).to(_held[name].device), seed), time.perf_counter() - began
    except BaseException as error:
        if isinstance(error, Exception) and _can_be_sent(error):
            raise
        stand_in = RuntimeError(in_one_line(error))
        vars(stand_in).update({key: x for key, x in vars(error).items() if key in ("genomes", "__notes__")})
        raise stand_in from error


def _can_be_sent(error: Exception) -> bool:
    try:
        pickle.loads(cloudpickle.dumps(error))
    except Exception:
        return False
    return True
