"""What a fitness function's run costs besides its calls: with workers, and outside the loop.

python scripts/benchmark_calls.py [--milliseconds 20] [--evaluations 1000] [--workers 2]
"""

import argparse
import time
from functools import partial
from statistics import median
from typing import Any

import numpy as np

import gaevo


def rugged(x: np.ndarray, seconds: float = 0.0) -> float:
    """It keeps a core busy for that long."""
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        pass
    return float(np.sum(np.cumsum(x - 1) ** 2 - 10 * np.cos(2 * np.pi * x)))


def timed(seconds: float, **settings: Any) -> tuple[float, gaevo.Result]:
    began, function = time.perf_counter(), partial(rugged, seconds=seconds)
    problem = {"genes": 10, "bounds": [-5, 5], "maximise": False, "batched": False, "numpy": True}
    result = gaevo.evolve(function, **problem, seed=0, quiet=True, run_dir=False, **settings)
    return time.perf_counter() - began, result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name, default in {"milliseconds": 20, "evaluations": 1000, "workers": 2}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    _, *later = (timed(0, evaluations=options.evaluations) for _ in range(10))
    print(f"outside the loop, after the first call: {1e3 * median(wall - run.seconds for wall, run in later):.1f} ms")
    run = partial(timed, options.milliseconds / 1e3, evaluations=options.evaluations)
    alone, expected = run()
    print(f"one process: {alone:.1f} s")
    for state in ("that have yet to start", "that are running"):
        wall, result = run(workers=options.workers)
        same = "the same" if np.array_equal(result.best, expected.best) else "ANOTHER"
        print(f"{options.workers} workers {state}: {wall:.1f} s, {alone / wall:.2f} times as fast, {same} result")


if __name__ == "__main__":
    main()
