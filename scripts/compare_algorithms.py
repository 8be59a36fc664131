"""Every algorithm on every problem: how often it reaches a target, and with what evaluations and seconds.

    python scripts/compare_algorithms.py [adder digits ...] [--images /usr/share/datasets/fashion-mnist]

Each run has default settings, one core, and the time limit below; only swing-up is compiled. Medians are over all runs,
so there are none where half or more fail. Backpropagation is AdamW on the same network and fitness; an evaluation is
one step.
"""

import argparse
import math
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from statistics import median
from typing import Any

import torch
from sample_tables import as_csv

import gaevo
from gaevo.engine.stopping import Stopping
from gaevo.problems.metrics import cross_entropy, mse
from gaevo.runs.build import build
from gaevo.settings.compose import from_keywords
from gaevo.settings.registry import options

ALGORITHMS = [
    name for name in options("algorithm") if not name.startswith(("auto", "classic", "map_elites", "cma_mae"))
]
DIGITS = {"path": "digits", "target": "target"}
TASKS: dict[str, tuple[dict[str, Any], float, float, int]] = {  # The problem, the target, the seconds and the seeds.
    "adder": ({"name": "adder"}, 1.0, 1, 5),
    "xor": ({"name": "xor"}, 1e-3, 0.5, 5),
    "perceptron": ({"name": "perceptron"}, 1e-3, 0.5, 5),
    "phrase": ({"name": "phrase"}, 1.0, 0.5, 5),
    "rosenbrock": ({"name": "function", "function": "rosenbrock"}, 1e-6, 1, 5),
    "rastrigin": ({"name": "function", "function": "rastrigin"}, 1.0, 1, 5),
    "digits": ({"name": "table", **DIGITS}, 0.96, 2, 5),
    "tune": ({"name": "tune", "folds": 1, **DIGITS}, 0.1, 3, 3),
    "mnist": ({"name": "mnist"}, 0.8, 5, 3),
    "tictactoe": ({"name": "tictactoe"}, 0.95, 5, 5),
    "cartpole": ({"name": "cartpole", "validation_episodes": 100}, 500, 2, 5),
    "swingup": ({"name": "swingup"}, 700, 8, 3),
}
DIFFERENTIABLE = ("adder", "xor", "perceptron", "rosenbrock", "rastrigin", "digits", "mnist")
FAILED = math.inf, math.inf


def backpropagate(settings: dict[str, Any]) -> tuple[float, float]:
    search = build(settings, torch.device("cpu"))
    problem, genome = search.problem, search.restarts.initial(0)(1).requires_grad_()
    optimiser = torch.optim.AdamW([genome], 0.003 if problem.space.size > 1000 else 0.03, weight_decay=0)
    start, steps = time.perf_counter(), 0
    while time.perf_counter() < start + settings["time_limit"]:
        cases, steps = problem.draw_cases(1, search.streams.cases.at(steps + 1)), steps + 1
        if cases:
            loss = (mse if cases[1].is_floating_point() else cross_entropy)(problem.outputs(genome, cases[0]), cases[1])
        optimiser.zero_grad()
        (loss if cases else problem.score(genome, cases)).backward()
        optimiser.step()
        if steps % settings["validate_every"] == 0:
            search.archive.challenge(genome.detach(), steps)
            if search.archive.cost <= problem.objective.flip(settings["stop_at"]):
                return steps, time.perf_counter() - start
    return FAILED


def measure(problem: dict[str, Any], algorithm: str, target: float, seconds: float, seed: int) -> tuple[float, float]:
    torch.set_num_threads(1)
    keywords = {"problem": problem, "seed": seed, "stop_at": target, "time_limit": seconds, "generations": None}
    keywords |= {"validate_every": 10, "compile": problem["name"] == "swingup"}
    if algorithm == "backpropagation":
        return backpropagate(from_keywords(keywords)[0])
    settings = from_keywords(keywords | {"algorithm": algorithm})[0]
    try:
        search = build(settings, torch.device("cpu"))
    except gaevo.GaevoError:  # The portfolio takes only so many genes, and NEAT only networks.
        return FAILED
    with torch.no_grad():
        reached = search.run(Stopping.of(settings, search)) == "stop_at"
    return (search.evaluations, search.seconds) if reached else FAILED


def cell(runs: list[tuple[float, float]]) -> str:
    evaluations, seconds = map(median, zip(*runs))
    solved = f"{sum(run != FAILED for run in runs)}/{len(runs)}"
    if evaluations == math.inf:
        return solved
    count = f"{evaluations / 1e3:,.0f}k" if evaluations >= 1e4 else f"{evaluations:,.0f}"
    return f"{solved}, {count}, {seconds:.2g} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tasks", nargs="*", default=list(TASKS))
    parser.add_argument("--images", default="/usr/share/datasets/fashion-mnist")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--algorithms", nargs="*", default=[*ALGORITHMS, "backpropagation"])
    flags = parser.parse_args()
    names = sorted(flags.algorithms, key=lambda name: name == "backpropagation")

    print("| problem, target, limit |", " | ".join(names), "|\n|---|" + "--:|" * len(names))
    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(flags.workers, context) as pool:
        for task in flags.tasks:
            problem, target, seconds, seeds = TASKS[task]
            problem |= (
                {"path": flags.images}
                if task == "mnist"
                else {"path": as_csv("digits", folder)}
                if "path" in problem
                else {}
            )
            jobs = [
                [pool.submit(measure, problem, name, target, seconds, seed) for seed in range(seeds)]
                for name in names
                if name != "backpropagation" or task in DIFFERENTIABLE
            ]
            cells = [cell([job.result() for job in runs]) for runs in jobs] + [""] * (len(names) - len(jobs))
            print(f"| {task}, {target:g}, {seconds:g} s |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
