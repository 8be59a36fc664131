"""The runs that tests/stored keeps of each release: one for every algorithm and every kind of problem.

To add a release, with that release installed: python tests/stored_runs.py tests/stored/NAME [RUN ...]
"""

import sys
from pathlib import Path

import torch

import gaevo

ALGORITHMS = [
    "classic_adder",
    "classic_perceptron",
    "cma",
    "cosyne",
    "de",
    "ga",
    "low_rank_es",
    "nsga2",
    "open_es",
    "pgpe",
    "simple_ga",
    "snes",
]
PROBLEMS = [
    "adder",
    "cartpole",
    "custom",
    "episodes",
    "function",
    "gym",
    "mnist",
    "perceptron",
    "phrase",
    "swingup",
    "table",
    "tictactoe",
    "tune",
]


def noisy(genomes):
    return genomes.square().sum(-1) + 0.1 * torch.randn(())


def two_bowls(genomes):
    return genomes.square().sum(1), (genomes - 1).square().sum(1)


def fenced(genomes):
    first = genomes[:, 0]
    return gaevo.Evaluation(genomes.cumsum(1).square().sum(1), constraints=1 - first, metrics={"first": first})


def described(genomes):
    return gaevo.Evaluation(noisy(genomes), descriptors=genomes[..., :1])


def jitter(children, *, generator, scale=0.1):
    return children + scale * torch.randn(children.shape, generator=generator)


def runs():
    """The keywords of each run, by its name."""
    from everything import distance_from_one, normed, small

    def own(fitness, **settings):
        problem = {"fitness": fitness, "maximise": False, **settings}
        return {"problem": "custom", **{f"problem.{name}": value for name, value in problem.items()}}

    keywords = {f"algorithm_{name}": small("xor", name) for name in ALGORITHMS}
    keywords |= {f"problem_{name}": small(name) | {"population": 8} for name in PROBLEMS}
    few = {"population": 8, "validate_every": 3}
    return keywords | {
        "noisy": own(noisy, genes=2) | few,
        "one_by_one": own(noisy, genes=2, batched=False, bounds=[-2, 2]) | few | {"algorithm": "de"},
        "front": own(two_bowls, genes=2, maximise=[False, False]) | few | {"algorithm": "nsga2"},
        "portfolio": own(fenced, genes=3, bounds=[0, None], dtype="float64"),
        "permutation": own(fenced, genes=6, kind="permutation"),
        "l_shade": own(fenced, genes=3, bounds=[0, 5]) | {"algorithm": "de", "evaluations": 500},
        "module": own(distance_from_one) | few | {"model": normed},
        "by_layers": own(distance_from_one) | few | {"model": normed, "algorithm": "low_rank_es", "algorithm.rank": 2},
        "operator": small("xor") | few | {"algorithm.mutation": jitter},
        "self_adaptive": small("xor") | few | {"algorithm.mutation": "self_adaptive", "algorithm.restart_after": 5},
        "recurrent": small("cartpole") | few | {"model": "recurrent"},
        "normalised": small("gym", "ars") | few | {"problem.options": {"g": 5.0}},
        "double_pole": small("double_pole") | few | {"problem.velocities": False},
        "neat": small("xor", "neat") | few | {"algorithm.add_node": 1, "algorithm.nodes": 4},
        "recurrent_neat": small("cartpole", "neat") | few | {"model": "recurrent", "algorithm.nodes": 2},
        "map_elites": small("maze") | few | {"algorithm.grid": [[-1, 1, 4], [-1, 1, 4]]},
        "cma_mae": own(described, genes=3) | few | {"algorithm": "cma_mae", "algorithm.grid": [[-2, 2, 5]]},
        "self_play": small("tictactoe") | few | {"problem.opponent": "self", "problem.batch": 4},
    }


if __name__ == "__main__":
    from stored_runs import runs  # So that its functions are stored under this module's name, and not as __main__.

    for name, keywords in runs().items():
        if name in sys.argv[2:] or not sys.argv[2:]:
            gaevo.evolve(**keywords, generations=7, seed=0, quiet=True, run_dir=Path(sys.argv[1], name))
