"""Evaluations to reach a target: each algorithm beside an independent implementation with the same settings.

    pip install -e ".[peers]"
    python scripts/check_algorithms.py [cma de ...] [--seeds 7]

Both sides start uniformly in [-5, 5], and count evaluations until one of them scores below the target.
Algorithms with a fixed step cannot converge exactly, and have looser targets.
"""

import argparse
import math
import warnings
from collections.abc import Callable
from functools import cache, partial
from statistics import median
from typing import Any

import numpy as np
import torch
from peers import import_evotorch

import gaevo
from gaevo.core.space import Segment, Space
from gaevo.engine.stopping import Stopping
from gaevo.problems.function import FUNCTIONS
from gaevo.runs.build import build
from gaevo.settings.compose import from_keywords

BUDGET = 2_000_000
ADAM = {"optimiser": {"learning_rate": 0.05}}
EXACT = dict.fromkeys(["sphere", "ellipsoid", "rosenbrock"], lambda n: 1e-6)
CLOSE = {"sphere": lambda n: 1e-3 * n, "ellipsoid": lambda n: 1e3 * n, "rosenbrock": lambda n: 2 * n}
CASES = {  # The population, gaevo's settings, and the target for each function in n dimensions.
    "cma": (None, {"sigma": 2.0}, EXACT),
    "de": (
        128,
        {"base": "best", "scale": [0.5, 1.0], "crossover_rate": 0.7},
        EXACT | {"rosenbrock": CLOSE["rosenbrock"]},
    ),
    "snes": (16, {"sigma": 2.0}, EXACT | {"rosenbrock": CLOSE["rosenbrock"]}),
    "pgpe": (64, {"sigma": 0.02, **ADAM}, CLOSE),
    "open_es": (64, {"sigma": 0.02, **ADAM}, CLOSE),
    "low_rank_es": (64, {"sigma": 0.02, **ADAM}, CLOSE),
    "low_rank_es, a matrix": (64, {"sigma": 0.02, **ADAM}, CLOSE),  # The genes are 5 rows.
    "ga": (256, {}, EXACT | {"rosenbrock": CLOSE["rosenbrock"]}),
    "cosyne": (64, {"sigma": 0.1, "mutation_rate": 0.3}, CLOSE),
}
Objective = Callable[[Any], np.ndarray]


class Finished(Exception):
    """Carries the number of evaluations out of whichever loop is running."""


def evaluations(optimise: Callable[[Objective], None], function: str, target: float) -> float:
    used = 0

    def objective(points: Any) -> np.ndarray:
        nonlocal used
        values = FUNCTIONS[function](torch.tensor(np.asarray(points)).double()).numpy()
        used += len(values)
        if values.min() < target or used > BUDGET:
            raise Finished(used if used <= BUDGET else math.inf)
        return values

    try:
        optimise(objective)
    except Finished as finished:
        return finished.args[0]
    return math.inf


def ours(name: str, n: int, seed: int, objective: Objective) -> None:
    class Counted(gaevo.Problem):
        fitness = gaevo.Measure("value", maximise=False)

        def __init__(self, device: torch.device) -> None:
            self.space = Space([Segment("x", (5, n // 5) if "matrix" in name else (n,))], device)

        def score(self, genomes: torch.Tensor, cases: Any) -> torch.Tensor:
            return torch.from_numpy(objective(genomes))

    population, settings, _ = CASES[name]
    keywords = {"problem": Counted, "algorithm": {"name": name.partition(",")[0], **settings}, "init": "wide"}
    search = build(from_keywords({**keywords, "population": population, "seed": seed})[0], torch.device("cpu"))
    search.run(Stopping())


def plain_loop(name: str, n: int, seed: int, objective: Objective) -> None:
    """No library has the default `ga`, so this is the manual's description of it, one child at a time."""
    random, size = np.random.default_rng(seed), CASES[name][0]
    costs = objective(genomes := random.uniform(-5, 5, (size, n)))
    while True:
        best, children = costs.argsort()[: size // 8], []
        for _ in range(size - len(best)):
            child, father, one, other = genomes[random.choice(best, 4)]
            if random.random() < 0.1:
                child = np.where(random.random(n) < 0.5, father, child)
            child = child + random.uniform(0.5, 1) * (one - other)
            if random.random() < 0.25:
                child += 10 ** random.uniform(-4, 0) * np.maximum(1, abs(one) / 2) * random.standard_normal(n)
            children.append(child)
        genomes, costs = np.concatenate([children, genomes[best]]), np.concatenate([objective(children), costs[best]])


def pycma(name: str, n: int, seed: int, objective: Objective) -> None:
    import cma

    start = np.random.default_rng(seed).uniform(-5, 5, n)
    strategy = cma.CMAEvolutionStrategy(start, CASES[name][1]["sigma"], {"seed": seed + 1, "verbose": -9})
    while not strategy.stop():
        points = strategy.ask()
        strategy.tell(points, objective(points).tolist())


def scipy(name: str, n: int, seed: int, objective: Objective) -> None:
    from scipy.optimize import differential_evolution

    start = np.random.default_rng(seed).uniform(-5, 5, (CASES[name][0], n))
    settings = {"init": start, "rng": seed, "tol": 0, "maxiter": BUDGET, "vectorized": True, "updating": "deferred"}
    differential_evolution(lambda points: objective(points.T), [(-1e3, 1e3)] * n, polish=False, **settings)


@cache
def compiled_evosax(name: str, n: int) -> tuple[Any, Any, Any]:
    import jax
    import optax
    from evosax.algorithms import PGPE, SNES, Open_ES

    population, sigma = CASES[name][0], CASES[name][1]["sigma"]
    adam = optax.adam(ADAM["optimiser"]["learning_rate"], eps=1e-12)
    if name in ("snes", "pgpe"):
        strategy = SNES(population, np.zeros(n)) if name == "snes" else PGPE(population, np.zeros(n), adam)
        settings = strategy.default_params.replace(std_init=sigma)
    else:  # With no matrix low_rank_es is open_es, and with one it should lose little to it.
        strategy = Open_ES(population, np.zeros(n), optimizer=adam, std_schedule=optax.constant_schedule(sigma))
        settings = strategy.default_params
    ask = jax.jit(
        lambda seed, step, state: strategy.ask(jax.random.fold_in(jax.random.key(seed), step), state, settings)
    )
    tell = jax.jit(lambda points, values, state: strategy.tell(jax.random.key(0), points, values, state, settings)[0])
    return partial(strategy.init, jax.random.key(0), params=settings), ask, tell


def evosax(name: str, n: int, seed: int, objective: Objective) -> None:
    start, ask, tell = compiled_evosax(name, n)
    state = start(np.random.default_rng(seed).uniform(-5, 5, n))
    for step in range(BUDGET):
        points, state = ask(seed, step, state)
        state = tell(points, objective(points), state)


def evotorch(name: str, n: int, seed: int, objective: Objective) -> None:
    import logging

    library = import_evotorch()
    from evotorch.algorithms import Cosyne

    logging.getLogger("evotorch").setLevel(logging.ERROR)
    population, settings, _ = CASES[name]
    space = {"solution_length": n, "initial_bounds": (-5, 5), "seed": seed, "vectorized": True}
    problem = library.Problem("min", lambda points: torch.from_numpy(objective(points)).float(), **space)
    mutation = {"mutation_stdev": settings["sigma"], "mutation_probability": settings["mutation_rate"]}
    Cosyne(problem, popsize=population, tournament_size=4, **mutation).run(BUDGET)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("algorithms", nargs="*", default=list(CASES))
    parser.add_argument("--seeds", type=int, default=7)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)

    columns = [(function, n) for function in EXACT for n in (10, 40)]
    print("| algorithm | peer |", " | ".join(f"{function} {n}" for function, n in columns), "|")
    print("|---|---|" + "--:|" * len(columns))
    for name in options.algorithms:
        peer, cells = {"cma": pycma, "de": scipy, "cosyne": evotorch, "ga": plain_loop}.get(name, evosax), []
        for function, n in columns:
            target = CASES[name][2][function](n)
            mine, theirs = (
                median(evaluations(partial(side, name, n, seed), function, target) for seed in range(options.seeds))
                for side in (ours, peer)
            )
            cells.append(f"{mine:,.0f} ({mine / theirs:.2f})")
        print(f"| {name} | {peer.__name__} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
