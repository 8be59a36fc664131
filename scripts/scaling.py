"""How time and memory grow, and what the fixed costs are.

    python scripts/scaling.py [growth memory table startup sweeps ranks shares]

Each figure of memory comes from a process of its own.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pyarrow
import pyarrow.csv

SLOW = """import time, gaevo
@gaevo.minimise
def fitness(x):
    end = time.thread_time() + 0.002 * len(x)
    while time.thread_time() < end: pass
    return x.square().sum(1)
"""
TORCHRUN = "-m torch.distributed.run --nproc-per-node=2 --master-addr=127.0.0.1 --master-port=29517"


def run(arguments: str, launcher: str = "", **environment: str) -> dict[str, float]:
    """Wall seconds, peak MB, the loops' seconds, and the last run's steady milliseconds a generation."""
    before, start = {*Path().rglob("result.json")}, time.perf_counter()
    command = [sys.executable, *launcher.split(), "-m", "gaevo", *arguments.split()]
    process = subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=os.environ | environment
    )
    usage: resource.struct_rusage = os.wait4(process.pid, 0)[2]
    figures = {"wall": time.perf_counter() - start, "mb": usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)}
    results = {*Path().rglob("result.json")} - before
    for path in results:
        clock = np.loadtxt(path.with_name("history.csv"), delimiter=",", skiprows=1, usecols=2, ndmin=1)[2:]
        figures["ms"] = 1e3 * (clock[-1] - clock[0]) / (len(clock) - 1)
        figures["loops"] = figures.get("loops", 0) + json.loads(path.read_text())["seconds"]
    return figures


def growth() -> None:
    steady = "problem=adder algorithm=simple_ga stop_at=null generations=12 validate_every=1000"
    for setting, sizes in [("population", [10**4, 10**5, 10**6]), ("problem.batch", [10**3, 10**4, 10**5])]:
        for size in sizes:
            print(
                "{}={:,}: {ms:.3g} ms a generation, {mb:,.0f} MB".format(
                    setting, size, **run(f"{steady} {setting}={size}")
                )
            )


def write_table(rows: int, columns: int) -> str:
    """In pieces, so that this process stays small."""
    random, names = np.random.default_rng(0), [*(f"x{n}" for n in range(columns)), "y"]
    schema = pyarrow.schema([(name, pyarrow.float64()) for name in names])
    with pyarrow.csv.CSVWriter("table.csv", schema) as writer:
        for _ in range(rows // 1000):
            values = random.normal(size=(columns, 1000)).round(4)
            writer.write(pyarrow.table([*values, 1.0 * (values[:5].sum(0) > 0)], schema=schema))
    return "problem=table problem.path=table.csv problem.target=y"


def memory() -> None:
    large = f"{write_table(1000, 784)} model.hidden=[1024,256] population=1024 generations=5"
    print(
        "low_rank_es, a million weights, 1,024 individuals: {ms:,.0f} ms a generation, {mb:,.0f} MB".format(
            **run(large)
        )
    )


def table() -> None:
    for rows in (10**4, 10**5, 10**6):
        figures = run(f"{write_table(rows, 50)} generations=500 hydra.run.dir=rows{rows}")
        rest, predict = figures["wall"] - figures["loops"], run(f"predict rows{rows} table.csv")["wall"]
        loop = "{ms:.2f} ms a generation, {mb:,.0f} MB".format(**figures)
        print(f"{rows:,} rows: {rest:.1f} s outside the loop, {loop}; predict takes {predict:.1f} s")


def startup() -> None:
    for arguments in ("--help", "populaton=3", "problem=adder seed=0"):
        print(f"gaevo {arguments}: {min(run(arguments)['wall'] for _ in range(3)):.2f} s")


def sweeps() -> None:
    figures = run("-m problem=xor seed=range(100)")
    print(f"100 short jobs: {(figures['wall'] - figures['loops']) / 100:.3f} s each beyond their loops")
    jobs = "-m problem=adder seed=range(10) stop_at=null generations=2500"
    series, parallel = run(jobs), run(f"{jobs} hydra/launcher=joblib hydra.launcher.n_jobs=2")
    walls = f"{series['wall']:.1f} s in series, {parallel['wall']:.1f} s with two workers"
    print(f"10 jobs of {series['loops'] / 10:.1f} s: {walls}")


def ranks() -> None:
    Path("slow.py").write_text(SLOW)
    slow = "problem=custom problem.fitness=slow.fitness problem.genes=8 population=101 generations=20 seed=0"
    one, two = (run(slow, launcher, OMP_NUM_THREADS="1")["loops"] for launcher in ("", TORCHRUN))
    print(f"a fitness of 2 ms an individual: {one:.2f} s with one rank, {two:.2f} s with two, {one / two:.2f}×")


def shares() -> None:
    """The share of a generation that ranks do not divide: all but `Problem.score`."""
    import gaevo
    from gaevo.problems.control.simulated import Simulated
    from gaevo.problems.supervised import Supervised

    def timed(score: Callable[..., Any], spent: list[float]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            start, scores = time.perf_counter(), score(*arguments)
            spent.append(time.perf_counter() - start)
            return scores

        return call

    for kind, settings in [
        (Supervised, {"problem": "adder", "population": 100_000, "generations": 20}),
        (Supervised, {"problem": "adder", "population": 10_000, "problem.batch": 4096, "generations": 10}),
        (Simulated, {"problem": "swingup", "population": 1024, "compile": False, "generations": 3}),
    ]:
        with patch.object(kind, "score", timed(kind.score, spent := list[float]())):
            seconds = gaevo.evolve(**settings, stop_at=None, seed=0, quiet=True).seconds
        share = 1 - sum(spent) / seconds
        estimates = ", ".join(f"{1 / (share + (1 - share) / count):.1f}× on {count}" for count in (8, 64))
        print(f"{settings}: {share:.1%} undivided; at most {estimates}")


if __name__ == "__main__":
    checks = {check.__name__: check for check in (growth, memory, table, startup, sweeps, ranks, shares)}
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in sys.argv[1:] or checks:
            checks[name]()
