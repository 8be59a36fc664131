"""Builds a search from checked settings. The command line and Python both come through here."""

import inspect
import math
import time
import weakref
from collections.abc import Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor

from gaevo.algorithms.base import Algorithm
from gaevo.algorithms.strategy import Strategy
from gaevo.core.errors import GaevoError
from gaevo.core.offspring import as_offspring
from gaevo.core.space import Space
from gaevo.engine.champion import Champion, Front
from gaevo.engine.ranks import ALONE, Ranks
from gaevo.engine.scoring import Scorer
from gaevo.engine.search import Search
from gaevo.engine.start import Start
from gaevo.engine.streams import Streams
from gaevo.models.base import Model
from gaevo.models.factory import Factory
from gaevo.models.source import Source
from gaevo.operators.calling import operator
from gaevo.operators.initialisation import auto
from gaevo.problems.base import Problem
from gaevo.runs.start import Given, starting_genomes
from gaevo.settings.check import Settings
from gaevo.settings.parts import bind, supply
from gaevo.settings.registry import builtin_targets
from gaevo.settings.stored import users_code


@torch.no_grad()
def build(
    settings: Settings,
    device: torch.device,
    ranks: Ranks = ALONE,
    given: Given = None,
    state: Mapping[str, Tensor | float] | None = None,
) -> Search:
    """With a `state`, the search is that of a checkpoint, and `given` serves only for its scaling."""
    source, code = given if isinstance(given, Source) else None, users_code(settings)
    # With the same held-out cases, the start is not validated on what it has trained on.
    held_out_seed = source.metadata.get("held_out_seed") if source else None
    streams = Streams(settings["seed"], device, bool(code - {"problem", "model"}), held_out_seed)
    problem = build_problem(settings, streams, source)
    if state is None:
        start = Start(starting_genomes(settings, problem, given))
    else:
        problem.load_state_dict(state, "problem.")
        start = Start(starting_genomes(settings, problem, None))
        start.load_state_dict(state, "start.")
    set_initialiser(settings, streams, problem.space, start)
    streams.begin(0)
    began, tried = time.perf_counter(), problem.prepare()
    seconds = time.perf_counter() - began
    probe_inputs = list(model.probe_inputs) if isinstance(model := getattr(problem, "model", None), Model) else []
    problem.metadata = {**problem.metadata, "held_out_seed": streams.held_out_seed, "probe_inputs": probe_inputs}

    streams.begin(0)
    budget = problem.budget
    objectives, calls = 1 + len(problem.others), budget.planned if budget else math.inf
    algorithm = build_algorithm(settings, streams, problem.space, problem.noisy, objectives, calls)
    if problem.others and algorithm.objectives == 1 and not problem.carried:
        raise GaevoError(f"there are {objectives} objectives, and that takes algorithm=nsga2.")
    if "init" in code and isinstance(algorithm, Strategy) and not len(start.genomes) and state is None:
        start.genomes = algorithm.candidates()[:1]  # A strategy never scores its centre, and the user chose this one.
    if budget and state is None and (needed := len(start.genomes) * budget.repeats) > max(budget.left, budget.repeats):
        raise GaevoError(
            f"validating the {len(start.genomes):,} genomes of start takes {needed:,} calls, but evaluations is "
            f"{settings['evaluations']:,}. Give fewer, or raise that."
        )

    scorer = _build_scorer(settings, problem, algorithm, ranks)
    champion = Front(problem, bool(code), algorithm.size) if problem.others else Champion(problem, bool(code))
    search = Search(problem, algorithm, scorer, streams, champion, start, settings["validate_every"])
    if tried:
        search.take_in(as_offspring(tried[0]), tried[1])
        search.tried, search.seconds = tried, seconds if problem.one_by_one else 0.0
    if state is not None:
        search.load_state_dict(state)
    return search


def build_problem(settings: Settings, streams: Streams, source: Source | None = None) -> Problem:
    make, name = bind("problem", settings["problem"]), settings["choices"]["problem"]
    if not (isinstance(make.func, type) and issubclass(make.func, Problem)):
        raise GaevoError(f"{name} is not a Problem. For a fitness function, use problem=custom problem.fitness={name}.")
    parameter, model = inspect.signature(make).parameters.get("model"), None
    if "model" in settings:
        if not parameter:
            raise GaevoError(f"problem {name} has no model. Leave that out.")
        target = settings["model"]["_target_"]
        own = callable(target) or target not in builtin_targets()
        model = Factory(bind("model", settings["model"]), own, streams.device, streams.seed, source)
    elif parameter and parameter.default is parameter.empty:
        raise GaevoError(f"problem {name} needs a model, such as model=mlp.")
    context = {"model": model, "device": streams.device, "generator": streams.held_out}
    return supply(make, context | {"source": source, "limits": settings})()


def set_initialiser(settings: Settings, streams: Streams, space: Space, start: Start) -> None:
    proxy: Any = weakref.proxy(space)  # The space keeps this function, which must not keep the space alive.
    context: dict[str, Any] = {"space": proxy, "generator": streams.breeding}
    init = bind("init", settings["init"])
    grows = len(start.genomes) and (settings["start"] is not None or init.func is auto)
    initialise: Any = partial(start.population, **context) if grows else operator("init", init, context)
    space.initialise = lambda count: proxy.repair(initialise(count))


def build_algorithm(
    settings: Settings, streams: Streams, space: Space, noisy: bool, objectives: int = 1, calls: float = math.inf
) -> Algorithm:
    """With few `calls` to spend, the default population shrinks, so that there are generations enough."""
    make = bind("algorithm", settings["algorithm"])
    kind: Any = make.func
    if not (isinstance(kind, type) and issubclass(kind, Algorithm)):
        raise GaevoError(f"{settings['choices']['algorithm']} is not an algorithm. gaevo --help lists them.")
    affordable = max(kind.least_size(**make.keywords), 1.5 * math.sqrt(calls))
    context = {
        "space": space,
        "generator": streams.breeding,
        "population": settings["population"] or int(min(kind.default_size(space.size), affordable)),
        "noisy": noisy,
        "objectives": objectives,
    }
    return supply(make, context)()


def _build_scorer(settings: Settings, problem: Problem, algorithm: Algorithm, ranks: Ranks) -> Scorer:
    scorer = Scorer(problem, algorithm, ranks, **{name: settings[name] for name in ("block", "compile", "precision")})
    if (blocks := len(scorer.blocks(algorithm.size))) < ranks.size:
        share = math.ceil(algorithm.size / ranks.size)
        problem.note(f"Only {blocks} of {ranks.size} ranks have a block to score. Try block={share}.")
    return scorer
