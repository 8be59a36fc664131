"""Whatever is in conf/, at a size that tests can afford. A new file there is tested with no change here."""

import struct
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import torch
from sklearn.datasets import load_iris

import gaevo
from gaevo.core.draws import Stream, key_of
from gaevo.runs.build import build
from gaevo.settings.compose import from_keywords
from gaevo.settings.registry import options

ROOT = Path(__file__).parent.parent
CPU = torch.device("cpu")
PROBLEMS = list(options("problem"))
WITH_GRIDS = ["map_elites", "cma_mae"]
# Those that take any problem. The others need descriptors, or wire their own networks.
ALGORITHMS = [name for name in options("algorithm") if name not in [*WITH_GRIDS, "neat"]]
# Not just other settings.
DISTINCT_ALGORITHMS = ["ars", "cma", "cosyne", "de", "ga", "low_rank_es", "nsga2", "pgpe", "snes"]
# They try a user's function, look for a solution, step Gymnasium, or read designs there.
ON_THE_HOST = ("custom", "double_pole", "gym", "tune")
FOR_PERMUTATIONS = [("crossover", "order"), ("mutation", "inversion"), ("mutation", "rearrange")]
OPERATORS = [
    (group, name)
    for group in ("selection", "crossover", "mutation")
    for name in options(f"algorithm/{group}")
    if (group, name) not in FOR_PERMUTATIONS
]


DATA = tempfile.TemporaryDirectory()


def write_idx(folder, rows=120):
    """Images of 4×4 noisy pixels, in which the row with the label's number is bright."""
    folder.mkdir(exist_ok=True)
    for seed, part in enumerate(["train", "t10k"]):
        labels = torch.arange(rows) % 3
        images = torch.randint(100, (rows, 4, 4), generator=seeded(seed))
        images[torch.arange(rows), labels] += 150
        for name, values in [("images-idx3", images), ("labels-idx1", labels)]:
            header = struct.pack(f">{1 + values.dim()}I", 0x800 + values.dim(), *values.shape)
            (folder / f"{part}-{name}-ubyte").write_bytes(header + values.byte().numpy().tobytes())
    return folder


class Homing(gaevo.Environment):
    """A point on a line is to be steered to the origin."""

    observations, actions, steps = 1, 1, 6

    def reset(self, population, episodes, generator):
        return (torch.randn(episodes, generator=generator, device=self.device),)

    def observe(self, state):
        return state

    def step(self, state, action):
        place = state[0] + action[..., 0].clamp(-0.5, 0.5)
        return (place,), -place.abs(), place.abs() > 5


@gaevo.minimise
def bowl(genomes):
    return (genomes - 0.5).square().sum(1)


def normed():
    return torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.LayerNorm(3), torch.nn.Linear(3, 1))


@gaevo.minimise
def distance_from_one(networks):
    return (networks(torch.eye(2)) - 1).square().mean((-1, -2))


@cache
def needs(problem):
    """What a problem cannot run without, and what makes it quick."""
    if problem == "mnist":
        return {"problem.path": write_idx(Path(DATA.name, "images")), "model.hidden": [4]}
    if problem in ("table", "tune"):
        load_iris(as_frame=True).frame.to_csv(path := Path(DATA.name, "iris.csv"), index=False)
        quick = {"model.hidden": [4]} if problem == "table" else {"problem.epochs": 1, "problem.width": [2, 6]}
        return {"problem.path": path, "problem.target": "target", **quick}
    if problem == "custom":
        return {"problem.fitness": bowl, "problem.genes": 5}
    few = {"problem.batch": 2, "problem.validation_episodes": 3, "problem.test_episodes": 4, "model.hidden": [3]}
    if problem == "episodes":
        return {"problem.environment": Homing, **few}
    if problem == "gym":
        return {"problem.env": "Pendulum-v1", "problem.steps": 3, **few}
    if problem == "maze":
        return {"model.hidden": [3]}
    if problem == "double_pole":
        return {"compile": False}
    return {"cartpole": few, "swingup": few, "tictactoe": {"model.hidden": [3]}}.get(problem, {})


def passed_again(keywords):
    """The live objects among `keywords`, which resuming needs."""
    return {name: value for name, value in keywords.items() if callable(value)}


def small(problem, algorithm=None):
    """Keywords for a short run that nothing but `generations` ends."""
    limits = {"stop_at": None, "patience": None, "validate_every": 3, "compile": False}
    return {"problem": problem, "algorithm": algorithm, "population": 44, **limits, **needs(problem)}


def search_for(device=CPU, **keywords):
    return build(from_keywords({"seed": 0, **keywords})[0], device)


def assert_same(one, other):
    assert torch.equal(one.population, other.population) and torch.equal(one.genome, other.genome)
    assert (one.objective, one.evaluations) == (other.objective, other.evaluations)
    for column in one.history.keys() - {"seconds"}:
        np.testing.assert_array_equal(one.history[column], other.history[column])


def custom(fitness, **settings):
    return {"name": "custom", "fitness": fitness, **settings}


def minimised(fitness, **settings):
    return custom(fitness, maximise=False, **settings)


class Counted:
    """A fitness of genes, batched or not, that keeps every genome and score that passes through it."""

    def __init__(self, function=bowl, noise=0.0):
        self.function, self.noise, self.genomes, self.scores = function, noise, [], []

    def __call__(self, genomes):
        rows = torch.as_tensor(genomes).view(-1, genomes.shape[-1])
        scores = self.function(rows) + (self.noise and self.noise * torch.randn(len(rows)))
        self.genomes += rows.tolist()
        self.scores += scores.tolist()
        return scores if genomes.ndim == 2 else scores.item()


def drawn(seed=0, generation=1):
    return Stream(key_of(seed, CPU), "testing", seed).at(generation)


def next_proposal(search):
    return search.algorithm.propose(search.prepared().algorithm, search.streams.begin(search.generation + 1)[0])


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)
