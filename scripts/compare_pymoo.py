"""NSGA-II beside pymoo's, on ZDT1, ZDT2 and ZDT3 with 30 genes.

    pip install -e ".[peers]"
    python scripts/compare_pymoo.py [--seeds 9]

Hypervolume is the median after 250 generations of 100, with (1.1, 1.1) as the reference point. Time is for a
generation of 2,000 on ZDT1, over the first 40.
"""

import argparse
import math
import tempfile
from functools import partial
from statistics import median

import numpy as np
import torch
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.indicators.hv import HV
from pymoo.optimize import minimize
from pymoo.problems import get_problem

import gaevo


def zdt(number: int, x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    first, g = x[:, 0], 1 + 9 * x[:, 1:].mean(1)
    ripple = first / g * (10 * math.pi * first).sin() if number == 3 else 0
    return first, g * (1 - (first / g) ** (2 if number == 2 else 0.5) - ripple)


def ours(number: int, population: int, generations: int, seed: int) -> tuple[np.ndarray, float]:
    problem = {
        "name": "custom",
        "fitness": partial(zdt, number),
        "genes": 30,
        "bounds": [0, 1],
        "maximise": [False] * 2,
    }
    settings = {"algorithm": "nsga2", "population": population, "generations": generations, "seed": seed}
    with tempfile.TemporaryDirectory() as folder:
        result = gaevo.evolve(problem, quiet=True, run_dir=folder, **settings)
    return np.array([[row["objective_1"], row["objective_2"]] for row in result.front]), result.seconds


def theirs(number: int, population: int, generations: int, seed: int) -> tuple[np.ndarray, float]:
    result = minimize(get_problem(f"zdt{number}"), NSGA2(population), ("n_gen", generations), seed=seed)
    return result.F, result.exec_time


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=9)
    seeds, volume = range(parser.parse_args().seeds), HV(ref_point=np.array([1.1, 1.1]))
    print("| | gaevo | pymoo | ratio |\n|---|--:|--:|--:|")
    for number in (1, 2, 3):
        one, other = (median(volume(side(number, 100, 250, seed)[0]) for seed in seeds) for side in (ours, theirs))
        print(f"| ZDT{number} hypervolume | {one:.4f} | {other:.4f} | {one / other:.4f} |", flush=True)
    one, other = (1e3 * side(1, 2000, 40, 0)[1] / 40 for side in (ours, theirs))
    print(f"| ms a generation of 2,000 | {one:.1f} | {other:.1f} | {other / one:.1f}× |")


if __name__ == "__main__":
    main()
