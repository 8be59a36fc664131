"""Permutations: tours of random cities beside 2-opt, PyGAD and genoxide, and the queens puzzle.

    pip install -e ".[peers]"
    python scripts/compare_orders.py [--cities 100] [--seconds 10] [--maps 5] [--queens 64]

A tour's figure is its length over the mean of 2-opt's from 50 random starts: the mean over the maps, and the worst.
2-opt sees the distances. The libraries see only a NumPy function that gives the length of each tour in a population.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial

import genoxide
import numpy as np
import pygad

import gaevo

Length = Callable[[np.ndarray], np.ndarray]
QUIETLY = {"kind": "permutation", "maximise": False, "numpy": True, "quiet": True, "run_dir": False}


def length_of(distances: np.ndarray, tours: np.ndarray) -> np.ndarray:
    return distances[tours, np.roll(tours, -1, -1)].sum(-1)


def two_opt(distances: np.ndarray, tour: np.ndarray) -> float:
    """The best reversal, until none gains."""
    while True:
        after = np.roll(tour, -1)
        edges = distances[tour, after]
        gains = np.triu(edges[:, None] + edges - distances[np.ix_(tour, tour)] - distances[np.ix_(after, after)], 2)
        first, last = np.unravel_index(gains.argmax(), gains.shape)
        if gains[first, last] < 1e-12:
            return float(edges.sum())
        tour[first + 1 : last + 1] = tour[last:first:-1].copy()


def ours(length: Length, cities: int, seconds: float, seed: int, batched: bool = True) -> float:
    return gaevo.evolve(length, genes=cities, batched=batched, time_limit=seconds, seed=seed, **QUIETLY).objective


def with_genoxide(length: Length, cities: int, seconds: float, seed: int) -> float:
    operators = {"crossover": genoxide.OrderCrossover(), "mutation": genoxide.InversionMutation()}
    settings = {"population_size": 128, "select": genoxide.Tournament(8), "objective": "minimize", "seed": seed}
    search = genoxide.Ga(genoxide.Permutation(cities), **operators, **settings, crossover_rate=0.1)
    return search.run(length, time=seconds, batch=True).best_fitness


def with_pygad(length: Length, cities: int, seconds: float, seed: int) -> float:
    """Its own inversion has a fixed length, so it is given one of any length."""
    generator, end = np.random.default_rng(seed), time.perf_counter() + seconds

    def invert(tours: np.ndarray, search: pygad.GA) -> np.ndarray:
        for tour, (first, last) in zip(tours, np.sort(generator.integers(cities + 1, size=(len(tours), 2)))):
            tour[first:last] = tour[first:last][::-1].copy()
        return tours

    search = pygad.GA(
        num_generations=10**9,
        num_parents_mating=4,
        initial_population=[generator.permutation(cities) for _ in range(128)],
        gene_type=int,
        fitness_func=lambda search, tours, rows: -length(np.asarray(tours)),
        fitness_batch_size=128,
        crossover_type=None,
        mutation_type=invert,
        on_generation=lambda search: "stop" if time.perf_counter() > end else None,
        random_seed=seed,
        suppress_warnings=True,
    )
    search.run()
    return -max(search.best_solutions_fitness)


SOLVERS = {
    "gaevo": ours,
    "gaevo, one tour a call": partial(ours, batched=False),
    "genoxide": with_genoxide,
    "PyGAD": with_pygad,
}


def clashes(boards: np.ndarray) -> np.ndarray:
    """Queens that share a diagonal with an earlier one. `boards` has each row's column."""
    rows = np.arange(boards.shape[1])
    return sum((np.diff(np.sort(diagonals)) == 0).sum(1) for diagonals in (boards + rows, boards - rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name, default in {"cities": 100, "seconds": 10, "maps": 5, "first-seed": 0, "queens": 64}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    ratios: dict[str, list[float]] = {name: [] for name in SOLVERS}
    for seed in range(options.first_seed, options.first_seed + options.maps):
        generator = np.random.default_rng(seed)
        places = generator.random((options.cities, 2))
        distances = np.linalg.norm(places[:, None] - places, axis=2)
        usual = np.mean([two_opt(distances, generator.permutation(options.cities)) for _ in range(50)])
        for name, solve in SOLVERS.items():
            ratios[name].append(solve(partial(length_of, distances), options.cities, options.seconds, seed) / usual)
    print("| | mean | worst |\n|---|--:|--:|")
    for name, some in ratios.items():
        print(f"| {name} | {np.mean(some):.3f} | {max(some):.3f} |")
    seeds = range(options.first_seed, options.first_seed + 10)
    runs = [gaevo.evolve(clashes, genes=options.queens, stop_at=0, seed=seed, **QUIETLY) for seed in seeds]
    solved, seconds = sum(run.objective == 0 for run in runs), max(run.seconds for run in runs)
    print(f"{options.queens} queens: solved on {solved} of {len(runs)} seeds, the slowest in {seconds:.2f} s")


if __name__ == "__main__":
    main()
