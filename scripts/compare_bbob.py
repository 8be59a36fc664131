"""COCO's BBOB suite through `gaevo.evolve`, beside pycma, SciPy's differential evolution and genoxide.

    pip install -e ".[peers]"
    python scripts/compare_bbob.py [--dimensions 5 10 20] [--instances 1 2 3 4 5] [--budgets 100 2000]

A figure is the share of 51 targets, from 1e2 to 1e-8 above the optimum, that is reached on the 24 functions within a
budget of evaluations for each dimension. Every library is given the bounds [-5, 5] and a function of one array.
"""

import argparse
import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import product

import cma
import cocoex
import genoxide
import numpy as np
from loky import get_reusable_executor
from scipy.optimize import differential_evolution

import gaevo

TARGETS = np.logspace(2, -8, 51)
BOUNDS = (-5.0, 5.0)


class Done(Exception):
    pass


class Tally:
    """A function of the suite. It ends the search at the budget, or once every target is reached."""

    def __init__(self, function: int, dimension: int, instance: int, budget: int) -> None:
        self.function = cocoex.BareProblem("bbob", function, dimension, instance)
        self.dimension, self.seed, self.budget = dimension, instance, budget * dimension
        self.calls, self.error = 0, np.inf

    def __call__(self, x: np.ndarray) -> float:
        if self.calls == self.budget or self.error <= TARGETS[-1]:
            raise Done
        value = self.function(np.asarray(x, float))
        self.calls, self.error = self.calls + 1, min(self.error, value - self.function.best_value())
        return value


def ours(f: Tally, **settings: str) -> None:
    limits = {"evaluations": f.budget, "seed": f.seed, "quiet": True, "run_dir": False}
    gaevo.evolve(f, genes=f.dimension, bounds=BOUNDS, maximise=False, batched=False, **limits, **settings)


def pycma(f: Tally) -> None:
    start = partial(np.random.default_rng(f.seed).uniform, -4, 4, f.dimension)
    cma.fmin2(f, start, 2, {"bounds": list(BOUNDS), "seed": f.seed + 1, "verbose": -9}, restarts=9, bipop=True)


def scipy(f: Tally) -> None:
    """Its defaults, which end with L-BFGS-B, and again whenever it has converged."""
    generator = np.random.default_rng(f.seed)
    while True:
        differential_evolution(f, [BOUNDS] * f.dimension, rng=generator)


def genoxide_cma(f: Tally) -> None:
    search = genoxide.Cmaes(genoxide.Real([BOUNDS] * f.dimension), restarts="bipop", objective="minimize", seed=f.seed)
    search.run(f, evaluations=f.budget)


SOLVERS: dict[str, Callable[[Tally], None]] = {
    "gaevo": ours,
    "pycma, BIPOP": pycma,
    "genoxide, BIPOP": genoxide_cma,
    "SciPy, DE": scipy,
}


def reached(solve: Callable[[Tally], None], case: tuple[int, int, int, int]) -> float:
    with suppress(Done):
        solve(f := Tally(*case))
    return float((f.error <= TARGETS).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--dimensions", type=int, nargs="+", default=[5, 10, 20])
    parser.add_argument("--instances", type=int, nargs="+", default=[1, 2, 3, 4, 5])
    parser.add_argument("--budgets", type=int, nargs="+", default=[100, 2000])
    parser.add_argument("--algorithms", nargs="+", help="those of gaevo, in place of its default and the peers")
    options = parser.parse_args()
    solvers = {name: partial(ours, algorithm=name) for name in options.algorithms or ()} or SOLVERS
    pool = get_reusable_executor(os.cpu_count(), env={"OMP_NUM_THREADS": "1"})
    print(f"| evaluations a dimension | dimensions | {' | '.join(solvers)} |\n|--:|--:|{'--:|' * len(solvers)}")
    for budget, dimension in product(options.budgets, options.dimensions):
        cases = list(product(range(1, 25), [dimension], options.instances, [budget]))
        shares = (np.mean(list(pool.map(partial(reached, solve), cases))) for solve in solvers.values())
        print(f"| {budget:,} | {dimension} | {' | '.join(f'{share:.1%}' for share in shares)} |", flush=True)


if __name__ == "__main__":
    main()
