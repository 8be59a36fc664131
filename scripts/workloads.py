"""The work that benchmark.py times."""

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

WORKLOADS = {
    "perceptron": "100:2-1:4",
    "adder": "4000:2-8-8-1:5",
    "adder64": "4000:2-8-8-1:64",
    "digits": "1000:64-32-10:256",
    "wide": "256:784-128-10:128",
}
SIGMA = 0.02


def parse(workload: str) -> tuple[int, list[int], np.ndarray, np.ndarray]:
    """The population, the layers' sizes, inputs `[rows, inputs]` and targets `[rows]`."""
    population, sizes, rows = WORKLOADS.get(workload, workload).split(":")
    layers = [int(size) for size in sizes.split("-")]
    random = np.random.default_rng(0)
    inputs = random.random((int(rows), layers[0]), dtype=np.float32)
    targets = inputs.sum(1) if layers[-1] == 1 else random.integers(layers[-1], size=len(inputs))
    return int(population), layers, inputs, targets


class Timing(NamedTuple):
    milliseconds: float
    compile_seconds: float = 0.0


def timed(step: Callable[[], object], seconds: float, generations: int = 1, compiles: bool = False) -> Timing:
    """The median call of `step`, which runs this many `generations`, after two that may compile."""
    start = time.perf_counter()
    step()
    step()
    clock = [time.perf_counter()]
    while clock[-1] < clock[0] + seconds:
        step()
        clock.append(time.perf_counter())
    call = float(np.median(np.diff(clock)))
    return Timing(1e3 * call / generations, max(0, clock[0] - start - 2 * call) if compiles else 0.0)
