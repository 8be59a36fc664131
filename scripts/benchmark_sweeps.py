"""Milliseconds a generation for each run of a compiled sweep, beside evosax under `vmap`.

    python scripts/benchmark_sweeps.py [--runs 64] [--device cuda]

The algorithm is `simple_ga`, as in benchmark.py. gaevo's figure is the `seconds` of its jobs, with their validation
and logging, over their generations.
"""

import argparse
import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from statistics import median

from peers import time_evosax
from workloads import SIGMA, parse

LINEAR = {"hidden": [], "output_activation": "identity"}
# The built-in problem that has each workload's shapes, and how many generations to time.
PROBLEMS = {"100:2-1:4": ({"problem": "xor", "model": LINEAR}, 20_000), "256:2-8-8-1:32": ({"problem": "adder"}, 4000)}


def time_gaevo(workload: str, runs: int, device: str) -> float:
    import gaevo

    problem, generations = PROBLEMS[workload]
    with tempfile.TemporaryDirectory() as folder:
        table = gaevo.sweep(
            **problem,
            over={"seed": range(runs)},
            algorithm={"name": "simple_ga", "mutation": {"sigma": SIGMA}},
            population=parse(workload)[0],
            generations=generations,
            stop_at=None,
            compile=device == "cpu" or "auto",
            device=device,
            quiet=True,
            run_dir=folder,
        )
    return 1e3 * table.rows[0]["seconds"] / generations


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    print("| workload | gaevo | evosax | lead |\n|---|--:|--:|--:|")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for workload in PROBLEMS:
            ours, theirs = [], []
            for _ in range(options.rounds):
                ours.append(pool.submit(time_gaevo, workload, options.runs, options.device).result())
                theirs.append(pool.submit(time_evosax, workload, 2, options.device, options.runs).result().milliseconds)
            lead = median(theirs) / median(ours)
            print(f"| {workload} | {median(ours):.3g} | {median(theirs):.3g} | {lead:.1f}× |", flush=True)


if __name__ == "__main__":
    main()
