"""What runs in a worker. It loads no PyTorch, which takes seconds and much memory, unless the function needs that."""

import pickle
import signal
import time
from collections.abc import Callable
from typing import Any

import cloudpickle

from gaevo.core.errors import in_one_line
from gaevo.core.seeding import seed_loaded_generators

_held: dict[str, Callable[[Any, int], Any]] = {}  # The call of the run that this worker last served.


def begin(surroundings: int) -> None:
    """loky replaces its workers when this argument changes. A signal is for the run, which lets them finish."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)


def answer(name: str, pickled: bytes | None, subject: Any, seed: int) -> tuple[Any, float] | None:
    """That of the call with this `name`, and the seconds that it took; or None, to ask for the call `pickled`."""
    if name not in _held:
        if pickled is None:
            return None
        _held.clear()
        _held[name] = pickle.loads(pickled)
    began = time.perf_counter()
    try:
        return _held[name](subject, seed), time.perf_counter() - began
    except BaseException as error:
        if isinstance(error, Exception) and _can_be_sent(error):
            raise
        raise RuntimeError(in_one_line(error)) from error


def plain_call(function: Callable[..., Any], subject: Any, seed: int) -> Any:
    """For a function of an array or of named genes. It meets the same draws as in `UserFitness`."""
    seed_loaded_generators(seed + 1)
    return function(**subject) if isinstance(subject, dict) else function(subject)


def _can_be_sent(error: Exception) -> bool:
    try:
        pickle.loads(cloudpickle.dumps(error))
    except Exception:
        return False
    return True
