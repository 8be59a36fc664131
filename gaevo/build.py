"""Builds a search from checked settings. The command line and Python both come through here."""

from functools import partial

import torch

from gaevo.engine.search import Search
from gaevo.engine.streams import Streams
from gaevo.errors import GaevoError
from gaevo.operators.calling import operator
from gaevo.settings.check import Settings
from gaevo.settings.parts import bind, supply, wants


def build(settings: Settings, device: torch.device) -> Search:
    streams = Streams(settings["seed"], device)

    make_problem = bind("problem", settings["problem"])
    if wants(make_problem, "model") != ("model" in settings):
        need = "has no model. Leave that out" if "model" in settings else "needs a model, such as model=mlp"
        raise GaevoError(f"problem {settings['choices']['problem']} {need}.")
    model = partial(bind("model", settings["model"]), device=device) if "model" in settings else None
    problem = supply(make_problem, {"model": model, "device": device, "generator": streams.held_out})()

    context = {"space": problem.space, "generator": streams.breeding}
    initialise = operator("init", bind("init", settings["init"]), context)
    problem.space.initialise = lambda count: problem.space.repair(initialise(count))
    make_algorithm = bind("algorithm", settings["algorithm"])
    algorithm = supply(make_algorithm, {**context, "population": settings["population"], "noisy": problem.noisy})()

    return Search(problem, algorithm, streams, settings["validate_every"], settings["compile"])
