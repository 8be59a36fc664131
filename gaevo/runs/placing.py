"""What `device=auto` chooses. It follows from shapes and settings, and is the CPU unless a GPU is safe and faster."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

from gaevo.core.devices import CPU, find_device, usable_gpus, using
from gaevo.engine.batch import most_runs
from gaevo.engine.search import Search
from gaevo.engine.stopping import Stopping
from gaevo.settings.check import Settings

# Estimates in seconds, to be compared with those of `Schedule`.
LAUNCHING = 1e-3  # The kernels of a generation, or of an episode's step, however little they have to do.
STARTING = 3.0  # CUDA, in a new process.
GENERATIONS_TO_GOAL = 100  # What a run with `stop_at` is taken to need.


@contextmanager
def placed(build: Callable[[torch.device], Search], settings: Settings, name: str, runs: int = 1) -> Iterator[Search]:
    """The search, built on the device with that `name`. It is the first of that many `runs` that are alike."""
    search = build(CPU) if name == "auto" else None
    if search and not gains_by_gpu(search, settings, runs):
        yield search
        return
    with using(device := find_device(name)):
        search = None  # Its memory is free before the next is built.
        yield build(device)


def gains_by_gpu(search: Search, settings: Settings, runs: int) -> bool:
    """Any code of the user's but a module may hold tensors on the CPU, which gaevo cannot move."""
    if search.users_code - {"model"}:
        return False
    stopping = Stopping.of(settings, search)
    together = min(runs, most_runs(search, stopping, torch.device("cuda"))) if runs > 1 else 1
    generation = together * search.schedule.generation
    generations = min(
        stopping.generations or math.inf,
        (stopping.evaluations or math.inf) / search.algorithm.size,
        math.inf if stopping.stop_at is None else GENERATIONS_TO_GOAL,
    )
    whole = runs * min(search.schedule.generation * generations, stopping.time_limit or math.inf)
    return generation > LAUNCHING * search.problem.workload.steps and whole > STARTING and usable_gpus() > 0
