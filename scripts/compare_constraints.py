"""Five constrained problems of CEC 2006, as pymoo has them, beside genoxide's CMA-ES.

    pip install -e ".[peers]"
    python scripts/compare_constraints.py [--seeds 25]

A run succeeds when it scores a feasible point within 1e-4 of the optimum. A cell is the runs that succeed, and the
median number of calls until then. genoxide is given the sum of the violations, and each of its restart rules.
"""

import argparse
import math
from contextlib import suppress
from functools import partial
from statistics import median

import genoxide
import numpy as np
from pymoo.problems import get_problem

import gaevo

PROBLEMS = ("g1", "g4", "g6", "g7", "g9")
TOLERANCE, MOST_CALLS = 1e-4, 100_000


class Done(Exception):
    pass


class Counted:
    """Ends the search at the first success, and remembers how many calls that took."""

    def __init__(self, name: str) -> None:
        self.problem, self.calls, self.needed = get_problem(name), 0, math.inf
        self.bounds, self.optimum = np.column_stack(self.problem.bounds()), self.problem.pareto_front().min()

    def __call__(self, genomes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        scores, constraints = self.problem.evaluate(genomes, return_values_of=["F", "G"])
        successes = np.flatnonzero((scores[:, 0] <= self.optimum + TOLERANCE) & (constraints <= 0).all(1))
        if len(successes):
            self.needed = self.calls + successes[0] + 1
            raise Done
        self.calls += len(genomes)
        return scores[:, 0], constraints


def ours(function: Counted, seed: int, algorithm: str = "auto") -> None:
    def fitness(genomes: np.ndarray) -> gaevo.Evaluation:
        scores, constraints = function(genomes)
        return gaevo.Evaluation(scores, constraints=constraints)

    settings = {"algorithm": algorithm, "evaluations": MOST_CALLS, "seed": seed, "quiet": True, "run_dir": False}
    gaevo.evolve(fitness, bounds=function.bounds, maximise=False, numpy=True, batched=True, **settings)


def theirs(function: Counted, seed: int, restarts: str) -> None:
    def fitness(genomes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        scores, constraints = function(genomes)
        return scores, constraints.clip(0).sum(1)

    genome = genoxide.Real([tuple(pair) for pair in function.bounds.tolist()])
    search = genoxide.Cmaes(genome, restarts=restarts, objective="minimize", seed=seed)
    search.run(fitness, evaluations=MOST_CALLS, batch=True)


SOLVERS = {
    "gaevo": ours,
    "gaevo, `cma`": partial(ours, algorithm="cma"),
    **{f"genoxide, {restarts}": partial(theirs, restarts=restarts) for restarts in ("never", "ipop", "bipop")},
}


def cell(solver: str, name: str, seeds: range) -> str:
    needed = []
    for seed in seeds:
        with suppress(Done):
            SOLVERS[solver](function := Counted(name), seed)
        needed.append(function.needed)
    middle = f", {median(needed):,.0f}" if median(needed) < math.inf else ""
    return f"{sum(calls < math.inf for calls in needed)}/{len(seeds)}{middle}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=25)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--problems", nargs="+", default=PROBLEMS)
    parser.add_argument("--solvers", nargs="+", default=list(SOLVERS), choices=list(SOLVERS))
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    print(f"| | {' | '.join(options.problems)} |\n|---|{'--:|' * len(options.problems)}")
    for solver in options.solvers:
        print(f"| {solver} | {' | '.join(cell(solver, name, seeds) for name in options.problems)} |", flush=True)


if __name__ == "__main__":
    main()
