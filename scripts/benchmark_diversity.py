"""MAP-Elites and CMA-MAE on the sphere of pyribs' examples: 100 genes, 100×100 cells, and 540 children at a time.

    python scripts/benchmark_diversity.py score
    pip install ribs
    python scripts/benchmark_diversity.py speed

Both libraries are given the same function, and its time counts. gaevo's time includes validation and its run folder,
but not compiling. pyribs' first iterations, in which Numba compiles, are left out too.
"""

import argparse
import tempfile
import time

import numpy as np
import torch

import gaevo

GENES, POPULATION, GRID = 100, 540, [[-256, 256, 100]] * 2
AS_IN_PYRIBS = {
    "map_elites": {"parents": "uniform", "sigma": 0.5, "line": 0.2},
    "cma_mae": {"sigma": 0.5, "emitters": 15, "learning_rate": 0.01, "baseline": 0},
}
WARM_UP = 20


@gaevo.maximise
def sphere(x):
    """From 0 to 100 within ±5.12. The descriptors are the sums of the two halves of the genes."""
    clipped = torch.where(x.abs() <= 5.12, x, 5.12 / x)
    scores = 100 * (1 - (x - 2.048).square().mean(1) / 7.168**2)
    return gaevo.Evaluation(scores, descriptors=clipped.view(-1, 2, GENES // 2).sum(2))


class Sphere(gaevo.Problem):
    """As a problem, it can be compiled into one loop with the algorithm."""

    fitness = gaevo.Measure("score", maximise=True)

    def __init__(self, device):
        self.space = gaevo.space_of_genes(GENES, device)

    def score(self, genomes, cases):
        return sphere(genomes)


def ours(name, iterations, is_default=False, is_compiled=False, **settings):
    keywords = {"problem": Sphere, "compile": True} if is_compiled else {"problem": sphere, "genes": GENES}
    keywords |= {"algorithm": {"name": name, "grid": GRID} | ({} if is_default else AS_IN_PYRIBS[name])}
    keywords |= {} if is_default else {"init": "zeros", "population": POPULATION}
    limit = {"evaluations": iterations * POPULATION} if is_default else {"generations": iterations}
    with tempfile.TemporaryDirectory() as folder:
        return gaevo.evolve(**keywords, **limit, **settings, quiet=True, run_dir=f"{folder}/run")


def theirs(name, iterations):
    from ribs.archives import GridArchive
    from ribs.emitters import EvolutionStrategyEmitter, IsoLineEmitter
    from ribs.schedulers import Scheduler

    grid, x0 = {"solution_dim": GENES, "dims": (100, 100), "ranges": [(-256, 256)] * 2}, np.zeros(GENES)
    if name == "map_elites":
        archive = GridArchive(**grid)
        scheduler = Scheduler(archive, [IsoLineEmitter(archive, x0=x0, iso_sigma=0.5, line_sigma=0.2, batch_size=540)])
    else:
        archive = GridArchive(**grid, learning_rate=0.01, threshold_min=0)
        rules = {"ranker": "imp", "selection_rule": "mu", "restart_rule": "basic"}
        emitters = [EvolutionStrategyEmitter(archive, x0=x0, sigma0=0.5, batch_size=36, **rules) for _ in range(15)]
        scheduler = Scheduler(archive, emitters, result_archive=GridArchive(**grid))
    ends = []
    for _ in range(WARM_UP + iterations):
        evaluation = sphere(torch.from_numpy(scheduler.ask()))
        scheduler.tell(evaluation.score.numpy(), evaluation.descriptors.numpy())
        ends.append(time.perf_counter())
    return ends[-1] - ends[WARM_UP - 1]


def score(options):
    print("| algorithm | settings | QD score on each seed | mean | coverage |\n|---|---|---|--:|--:|")
    for name in options.algorithms:
        for is_default in (False, True):
            results = [ours(name, 10_000, is_default, seed=seed, device=options.device) for seed in options.seeds]
            sums = [result.archive.scores.sum().item() for result in results]
            coverage = np.mean([result.archive.coverage for result in results])
            cells = name, "gaevo's" if is_default else "pyribs'", ", ".join(f"{x:,.0f}" for x in sums)
            print(f"| {' | '.join(cells)} | {np.mean(sums):,.0f} | {coverage:.1%} |", flush=True)


def speed(options):
    print("| algorithm | pyribs, ms | a function, ms | ratio | compiled, ms | ratio |\n|---|--:|--:|--:|--:|--:|")
    for name in options.algorithms:
        count = 3000 if name == "map_elites" else 500
        rounds = [
            [
                theirs(name, count),
                *(ours(name, count, is_compiled=x, seed=0, device=options.device).seconds for x in (False, True)),
            ]
            for _ in range(options.rounds)
        ]
        peer, *own = 1e3 * np.median(rounds, 0) / count
        print(f"| {name} | {peer:.2f} | {' | '.join(f'{x:.2f} | {peer / x:.1f}' for x in own)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["score", "speed"])
    parser.add_argument("--algorithms", nargs="+", choices=AS_IN_PYRIBS, default=[*AS_IN_PYRIBS])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    {"score": score, "speed": speed}[options.what](options)


if __name__ == "__main__":
    main()
