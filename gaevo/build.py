"""Builds a search from checked settings. The command line and Python both come through here."""

import inspect
import math
from typing import Any

import torch

from gaevo.algorithms.base import Algorithm
from gaevo.engine.scoring import Scorer
from gaevo.engine.search import Search
from gaevo.engine.streams import Streams
from gaevo.errors import GaevoError
from gaevo.models.factory import Factory
from gaevo.operators.calling import operator
from gaevo.problems.base import Problem
from gaevo.ranks import ALONE, Ranks
from gaevo.settings.catalogue import own_targets
from gaevo.settings.check import Settings
from gaevo.settings.parts import bind, supply
from gaevo.space import Space


@torch.no_grad()
def build(settings: Settings, device: torch.device, ranks: Ranks = ALONE) -> Search:
    streams = Streams(settings["seed"], device)
    problem = build_problem(settings, streams)
    set_initialiser(settings, streams, problem.space)
    problem.prepare()
    streams.begin(0)
    algorithm = build_algorithm(settings, streams, problem.space, problem.noisy, 1 + len(problem.others))
    if problem.others and algorithm.objectives == 1 and not problem.carried:
        raise GaevoError(f"there are {1 + len(problem.others)} objectives, and that takes algorithm=nsga2.")
    manner = {name: settings[name] for name in ("block", "compile", "precision")}
    scorer = Scorer(problem, algorithm.row_size, algorithm.size, ranks, **manner)
    if (blocks := len(scorer.blocks(algorithm.size))) < ranks.size:
        share = math.ceil(algorithm.size / ranks.size)
        problem.notices = [
            *problem.notices,
            f"Only {blocks} of {ranks.size} ranks have a block to score. Try block={share}.",
        ]
    return Search(problem, algorithm, scorer, streams, settings["validate_every"])


def build_problem(settings: Settings, streams: Streams) -> Problem:
    make, name = bind("problem", settings["problem"]), settings["choices"]["problem"]
    if not (isinstance(make.func, type) and issubclass(make.func, Problem)):
        raise GaevoError(f"{name} is not a Problem. For a fitness function, use problem=custom problem.fitness={name}.")
    parameter, model = inspect.signature(make).parameters.get("model"), None
    if "model" in settings:
        if not parameter:
            raise GaevoError(f"problem {name} has no model. Leave that out.")
        target = settings["model"]["_target_"]
        own = callable(target) or target not in own_targets()
        model = Factory(bind("model", settings["model"]), own, streams.device, streams.seed)
    elif parameter and parameter.default is parameter.empty:
        raise GaevoError(f"problem {name} needs a model, such as model=mlp.")
    return supply(make, {"model": model, "device": streams.device, "generator": streams.held_out})()


def set_initialiser(settings: Settings, streams: Streams, space: Space) -> None:
    initialise = operator("init", bind("init", settings["init"]), {"space": space, "generator": streams.breeding})
    space.initialise = lambda count: space.repair(initialise(count))


def build_algorithm(settings: Settings, streams: Streams, space: Space, noisy: bool, objectives: int = 1) -> Algorithm:
    make = bind("algorithm", settings["algorithm"])
    kind: Any = make.func
    context = {
        "space": space,
        "generator": streams.breeding,
        "population": settings["population"] or kind.default_size(space.size),
        "noisy": noisy,
        "objectives": objectives,
    }
    return supply(make, context)()
