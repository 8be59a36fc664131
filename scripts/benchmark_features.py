"""Seconds from start to end for each feature, by the command line and from Python, at a usual size and ten times that.

    python scripts/benchmark_features.py [WORD ...]

With words, only the features whose names hold one of them. A command has a process of its own. Python's calls share
one, in which the libraries are loaded already.
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import gaevo

Timing = tuple[str, list[str], Callable[[], object]]
"""A feature's name, its command's arguments, and its call."""


@gaevo.minimise
def within_a_ball(x: np.ndarray) -> Any:
    return gaevo.Evaluation(np.cos(x.cumsum()).sum(), constraints=[x @ x - 1])


@gaevo.minimise
def tour(orders: Any) -> Any:
    return (orders.double().sin() - orders.roll(1, 1).double().cos()).abs().sum(1)


def runs(scale: int) -> dict[str, dict[str, Any]]:
    """The settings of each run, by a name that gives its usual size."""
    own, table = {"problem": "custom"}, {"problem.path": f"{scale}.csv", "problem.target": "label"}
    ball = {
        "problem.fitness": "benchmark_features.within_a_ball",
        "problem.bounds": [-1, 1],
        "problem.genes": 10 * scale,
    }
    tours = {"problem.fitness": "benchmark_features.tour", "problem.kind": "permutation", "problem.genes": 50 * scale}
    brief = {"stop_at": None, "generations": 30}
    return {
        "adder, population 256": {"problem": "adder", "population": 256 * scale},
        "table, 2,000 rows": {"problem": "table", **table},
        "tune, 2,000 rows, 2 generations": {"problem": "tune", **table, "generations": 2},
        "constrained function, 10 genes, 5,000 calls": own | ball | {"evaluations": 5000},
        "permutation of 50, 300 generations": own | tours | {"generations": 300},
        "cart-pole, population 128": {"problem": "cartpole", "population": 128 * scale},
        "Gymnasium, 20,000 steps": {"problem": "gym", "problem.env": "Pendulum-v1", "env_steps": 20_000 * scale},
        "NEAT, population 150, 30 generations": {"problem": "xor", "algorithm": "neat", "population": 150 * scale}
        | brief,
        "maze, population 512, 30 generations": {"problem": "maze", "population": 512 * scale} | brief,
    }


def timings(scale: int) -> Iterator[Timing]:
    """In order, since the later ones use the folders of the earlier."""
    for name, settings in runs(scale).items():
        folder, settings = f"{name.split(',')[0]}{scale}", settings | {"seed": 0, "quiet": True}
        words = [f"{key}={value if isinstance(value, str) else json.dumps(value)}" for key, value in settings.items()]
        yield name, words, partial(gaevo.evolve, run_dir=folder, **settings)
    table, rows, sweep, seeds = f"table{scale}", f"{scale}.csv", f"sweep{scale}", range(5 * scale)
    yield "table: predict", ["predict", table, rows], partial(gaevo.predict, table, rows)
    yield "table: evaluate", ["evaluate", table, rows], partial(gaevo.evaluate, table, rows)
    yield "table: export to ONNX", ["export", table, "a.onnx"], partial(gaevo.export, table, "b.onnx")
    yield "table: resume at its end", ["resume", table], partial(gaevo.resume, table)
    words = ["-m", "problem=xor", "algorithm=ga,cma", f"seed=range({len(seeds)})"]
    over = {"algorithm": ["ga", "cma"], "seed": seeds}
    yield "sweep, 10 jobs", words, partial(gaevo.sweep, "xor", over=over, run_dir=sweep, quiet=True)
    yield "sweep: report", ["report", sweep], partial(gaevo.report, sweep)


def write_table(path: str, rows: int) -> None:
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(rows, 10)).round(3), columns=list("abcdefghij"))
    table["town"] = random.choice(["north", "south", "east", "west"], rows)
    table["label"] = np.where(table["a"] * table["b"] + table["c"] > 0, "yes", "no")
    table.to_csv(path, index=False)


def seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", default=[""])
    words, scripts = parser.parse_args().words, Path(__file__).resolve().parent
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [scripts, scripts.parent]))}
    command = partial(subprocess.run, env=environment, check=True, capture_output=True)
    print("| feature, at its usual size | command | Python | ten times: command | Python |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_table("1.csv", 2_000)
        write_table("10.csv", 20_000)
        gaevo.evolve("table", generations=1, quiet=True, **{"problem.path": "1.csv", "problem.target": "label"})
        for sizes in zip(timings(1), timings(10)):
            if any(word in sizes[0][0] for word in words):
                cells = []
                for _, arguments, call in sizes:
                    cells += [seconds(partial(command, [sys.executable, "-m", "gaevo", *arguments])), seconds(call)]
                print(
                    f"| {sizes[0][0]} | {' | '.join(f'{x:.2g}' if x < 10 else f'{x:.0f}' for x in cells)} |", flush=True
                )


if __name__ == "__main__":
    main()
