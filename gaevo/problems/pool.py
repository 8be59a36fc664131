"""Other processes that each hold one function, through loky."""

import os
import sys
import sysconfig
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, Future
from pathlib import Path
from typing import Any, Literal

import cloudpickle

from gaevo.core.errors import GaevoError, in_one_line
from gaevo.problems import worker

IDLE_SECONDS = 60  # After these a worker leaves. Until then the next run finds it ready.
THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
DIED = "a worker died, by a crash or for lack of memory. Try workers=1."


class Pool:
    def __init__(self, call: Callable[[Any, int], Any], count: int, what: str) -> None:
        """`call` takes a subject and a seed. `what` is the user's word for it."""
        import loky  # Late, since few runs need it.

        try:
            self.pickled = cloudpickle.dumps(call)
        except Exception as error:
            raise GaevoError(
                f"workers is {count}, but the {what} cannot be sent to another process. {in_one_line(error)}. "
                "Let the function open or make that object itself."
            ) from None
        self.count, self.name = count, uuid.uuid4().hex
        # loky would take loading PyTorch, or the function's data, for a leak, and replace its workers again and again.
        wanted = dict.fromkeys(THREADS, str(max(1, loky.cpu_count() // count))) | {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e18"}
        env = {name: value for name, value in wanted.items() if name not in os.environ}
        self.options = {
            "timeout": IDLE_SECONDS,
            "initializer": worker.begin,
            "initargs": (_surroundings(),),
            "env": env,
        }

    def executor(self) -> Any:
        import loky

        return loky.get_reusable_executor(self.count, **self.options)

    def submit(self, executor: Any, subject: Any, seed: int, sends_call: bool) -> Future[Any]:
        """Its result is that of `worker.answer`."""
        return executor.submit(worker.answer, self.name, self.pickled if sends_call else None, subject, seed)

    def map(self, subjects: Sequence[Any]) -> list[Any]:
        """The call's answers in order, where it needs no seed."""
        executor = self.executor()
        try:
            futures = [self.submit(executor, subject, 0, sends_call=False) for subject in subjects]
            futures = [x if x.result() else self.submit(executor, y, 0, True) for x, y in zip(futures, subjects)]
            return [future.result()[0] for future in futures]
        except BaseException as error:
            self.dismiss()  # Nobody is waiting for the rest any more.
            if isinstance(error, BrokenExecutor):
                raise GaevoError(f"{DIED} {in_one_line(error)}") from None
            raise

    def dismiss(self) -> None:
        self.executor().shutdown(kill_workers=True)


def worker_count(workers: int | Literal["auto"]) -> int:
    """What the setting stands for."""
    if workers != "auto":
        return workers
    import loky

    return max(1, loky.cpu_count() // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))  # torchrun's ranks share them.


def _surroundings() -> int:
    """It changes with what a worker would go on holding: the folder, the environment, and the user's own modules."""
    libraries = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
    files = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
    own = sorted(file for file in files if isinstance(file, str) and not file.startswith(libraries))
    edits = [(path, path.stat().st_mtime_ns) for path in map(Path, own) if path.exists()]
    return hash(repr((Path.cwd(), sys.path, sorted(os.environ.items()), edits)))
