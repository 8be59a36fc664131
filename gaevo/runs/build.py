"""Builds a search from checked settings. The command line and Python both come through here."""

import inspect
import math
import time
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from gaevo.algorithms.auto import Task, choose
from gaevo.algorithms.base import Algorithm
from gaevo.algorithms.islands import Islands
from gaevo.algorithms.neat.algorithm import NO_NETWORK
from gaevo.algorithms.strategy import Strategy
from gaevo.core.draws import Stream, key_of
from gaevo.core.errors import GaevoError
from gaevo.core.space import Space
from gaevo.engine.archives import Best, Front
from gaevo.engine.compiling import Compiler
from gaevo.engine.graphs import FusedGraphs, Graphs
from gaevo.engine.ranks import ALONE, Ranks
from gaevo.engine.restarts import Restarts
from gaevo.engine.schedule import Schedule
from gaevo.engine.scoring import Scorer
from gaevo.engine.search import Search
from gaevo.engine.start import Start
from gaevo.engine.streams import Streams
from gaevo.models.factory import Factory
from gaevo.models.source import Source
from gaevo.operators.calling import Operator
from gaevo.operators.initialisation import auto
from gaevo.problems.base import Problem
from gaevo.problems.custom import Custom
from gaevo.runs.figures import FEW_GENERATIONS
from gaevo.runs.start import Given, starting_genomes
from gaevo.settings.check import Settings
from gaevo.settings.compose import NEAT, algorithm_settings
from gaevo.settings.parts import bind, dotted_name, supply
from gaevo.settings.registry import builtin_targets
from gaevo.settings.stored import users_code


@torch.no_grad()
def build(
    settings: Settings,
    device: torch.device,
    ranks: Ranks = ALONE,
    given: Given = None,
    stored: Mapping[str, Tensor | float] | None = None,
) -> Search:
    """With `stored`, the search is that of a checkpoint, and `given` serves only for its scaling."""
    source, code = given if isinstance(given, Source) else None, users_code(settings)
    # With the same held-out cases, the start is not validated on what it has trained on.
    held_out_seed = source.metadata.get("held_out_seed") if source else None
    streams = Streams(settings["seed"], device, bool(code - {"model"}), held_out_seed)
    building = time.perf_counter()
    problem = build_problem(settings, streams, source, stored)
    trial_seconds = time.perf_counter() - building if problem.allowance else 0.0
    if stored is not None:  # Its plans for the search depend on what it remembers.
        problem.load_state_dict(stored, device, "problem.")

    def starting() -> Restarts:
        nobody = torch.empty(0, problem.space.size, dtype=problem.space.dtype, device=device)
        is_stored = stored is not None and "start.genomes" in stored
        start = Start(nobody if is_stored else starting_genomes(settings, problem, given if stored is None else None))
        start.load_state_dict(stored or {}, device, "start.")
        return build_restarts(settings, streams, problem.space, start)

    restarts, began = starting(), time.perf_counter()
    problem.prepare(restarts.initial(-1))
    seconds = time.perf_counter() - began
    if restarts.space is not problem.space:  # The first try has shown that the genes are better held in float64.
        restarts = starting()
    start = restarts.start
    probe_inputs = list(problem.model.probe_inputs) if problem.model else []
    problem.metadata = {**problem.metadata, "held_out_seed": streams.held_out_seed, "probe_inputs": probe_inputs}
    if problem.model:
        problem.metadata |= problem.model.metadata
        problem.model.begin()

    objectives, calls = len(problem.objectives), problem.budget.planned if problem.budget else math.inf
    task = Task(problem.space, problem.noisy, objectives, calls, problem.one_by_one, problem.actions)
    task = task._replace(fitness=problem.fitness, descriptors=problem.descriptors, starts=len(start.genomes))
    choice, reason = chosen_algorithm(settings, task)
    problem.note(*reason)
    algorithm = build_algorithm(settings | choice, task)
    if objectives > algorithm.objectives and not problem.workload.trained_weights:
        raise GaevoError(f"there are {objectives} objectives, and that takes algorithm=nsga2.")
    if algorithm.islands > 1 and FEW_GENERATIONS * algorithm.size > calls:
        problem.note(
            f"Fewer than {FEW_GENERATIONS} generations of {algorithm.islands} islands fit in evaluations, so the "
            "search will be mostly random. Lower islands."
        )
    if stored is None:
        if "init" in code and isinstance(algorithm.on_an_island, Strategy) and not len(start.genomes):
            start.genomes = restarts.initial(0)(1)  # A strategy never scores its centre, and the user chose this one.
        _require_calls_for_start(problem, start)

    scorer = _build_scorer(settings, problem, algorithm, ranks)
    has_start = len(start.genomes) > 0
    archive = Front(problem, bool(code), algorithm.size) if objectives > 1 else Best(problem, bool(code), has_start)
    schedule = Schedule(problem, algorithm, settings["validate_every"], _compiles(settings, problem, algorithm, code))
    on_a_gpu = Graphs if _captures(settings, device) else FusedGraphs
    compiler = (Compiler if device.type == "cpu" else on_a_gpu)(problem.warn, is_trusted=not code)
    search = Search(problem, algorithm, scorer, restarts, archive, schedule, compiler, code)
    search.choice, search.seconds = choice, trial_seconds
    if problem.compiles_first and settings["compile"] is True and problem.model and problem.model.can_compile:
        problem.compile_itself(compiler)
    if isinstance(problem, Custom):
        search.state = search.state.with_records_from(problem.tried, problem.answers, problem.measures)
        search.seconds = seconds if problem.one_by_one else 0.0
    if stored is not None:
        search.load_state_dict(stored, device)
        problem.adapt(search.state.totals)
    return search


def build_problem(
    settings: Settings,
    streams: Streams,
    source: Source | None = None,
    stored: Mapping[str, Tensor | float] | None = None,
) -> Problem:
    make, name = bind("problem", settings["problem"]), settings["choices"]["problem"]
    if not (isinstance(make.func, type) and issubclass(make.func, Problem)):
        raise GaevoError(f"{name} is not a Problem. For a fitness function, use problem=custom problem.fitness={name}.")
    parameter, model = inspect.signature(make).parameters.get("model"), None
    nodes = settings["algorithm"]["nodes"] if settings["algorithm"]["_target_"] == NEAT else None
    if nodes and "model" not in settings:
        raise GaevoError(NO_NETWORK)
    if "model" in settings:
        if not parameter:
            raise GaevoError(f"problem {name} has no model. Leave that out.")
        target = settings["model"]["_target_"]
        own = callable(target) or target not in builtin_targets()
        compiles = settings["compile"] is True
        model = Factory(bind("model", settings["model"]), own, streams.device, streams.seed, source, compiles, nodes)
    elif parameter and parameter.default is parameter.empty:
        raise GaevoError(f"problem {name} needs a model, such as model=mlp.")
    _require_complete(make.func, name)
    context = {"model": model, "device": streams.device, "generator": streams.held_out}
    problem = supply(make, context | {"source": source, "limits": settings, "stored_entries": stored})()
    if settings["workers"] not in (1, "auto") and not problem.takes_workers:
        raise GaevoError(f"workers is for a fitness function of one individual or for gym, and not for problem {name}.")
    if settings["env_steps"] and not problem.workload.tallies:
        raise GaevoError(f"env_steps counts the steps of a simulator, and problem {name} has none. Set evaluations.")
    if lacking := [attribute for attribute in ("space", "fitness") if not hasattr(problem, attribute)]:
        raise GaevoError(f"problem {name} must set self.{lacking[0]}.")
    kind = type(problem)
    if problem.objective != problem.fitness and (kind.validate is Problem.validate or kind.test is Problem.test):
        raise GaevoError(f"problem {name} has an objective other than its fitness, so it needs validate and test.")
    problem.held_out = Stream(key_of(streams.held_out_seed, streams.device), "held out", streams.held_out_seed)
    return problem


def build_restarts(settings: Settings, streams: Streams, space: Space, start: Start) -> Restarts:
    streams.breed_in(space.dtype)
    init = bind("init", settings["init"])
    grows = len(start.genomes) and (settings["start"] is not None or init.func is auto)
    return Restarts(space, streams, start, None if grows else Operator("init", init, space))


def chosen_algorithm(settings: Settings, task: Task) -> tuple[Settings, list[str]]:
    """The settings that take the place of `algorithm=auto`, and a notice of why; or none, if that is not asked for."""
    if bind("algorithm", settings["algorithm"]).func is not choose:
        return {}, []
    is_fixed = bool(settings["population"]) or settings["islands"] > 1 or settings["compile"] is True
    choice = choose(task, settings["generations"] not in (None, "auto"), is_fixed)
    chosen = algorithm_settings(choice.algorithm)
    chosen["choices"] = settings["choices"] | chosen["choices"]
    chosen["population"] = settings["population"] or choice.population
    if choice.generations and settings["generations"] == "auto":
        chosen["generations"] = choice.generations
        chosen["default_generations"] = settings["default_generations"] and choice.generations
    return chosen, [f"The algorithm is {choice.algorithm['name']}, {choice.reason}."]


def build_algorithm(settings: Settings, task: Task) -> Algorithm:
    """With few calls to spend, the default population shrinks, so that there are generations enough."""
    space, noisy, objectives, calls, *_ = task
    make, name = bind("algorithm", settings["algorithm"]), settings["choices"]["algorithm"]
    kind: Any = make.func
    if not (isinstance(kind, type) and issubclass(kind, Algorithm)):
        raise GaevoError(f"{name} is not an algorithm. gaevo --help lists them.")
    _require_complete(kind, name)
    usual = task.affordable(kind.default_size(space.size), kind.least_size(**make.keywords), settings["islands"])
    population = settings["population"] or usual
    context = {"space": space, "population": population, "objectives": objectives}
    if dotted_name(kind) in builtin_targets():  # Islands lie in one tensor, so none can plan a size of its own.
        context |= {"calls": calls if settings["islands"] == 1 else math.inf, "task": task}
    algorithm = supply(make, context)()
    if not hasattr(algorithm, "size"):
        raise GaevoError(f"the __init__ of {name} must call super().__init__(space, population).")
    if settings["islands"] > 1:
        is_users = any(place.startswith("algorithm") for place in users_code(settings))
        algorithm = Islands(algorithm, settings["islands"], settings["migrate_every"], is_users)
    algorithm.noisy = noisy
    return algorithm


def _require_complete(kind: Any, name: str) -> None:
    if inspect.isabstract(kind):
        raise GaevoError(f"{name} lacks the method(s) {', '.join(sorted(kind.__abstractmethods__))}.")


def _require_calls_for_start(problem: Problem, start: Start) -> None:
    budget = problem.budget
    if budget and (needed := len(start.genomes) * budget.repeats) > max(budget.left, budget.repeats):
        raise GaevoError(
            f"validating the {len(start.genomes):,} genomes of start takes {needed:,} calls, but evaluations is "
            f"{budget.limit:,}. Give fewer, or raise that."
        )


def _compiles(settings: Settings, problem: Problem, algorithm: Algorithm, code: set[str]) -> bool | str:
    """`compile`, with "auto" left only where compiling is known to be safe and to pay."""
    if settings["compile"] != "auto":
        return settings["compile"]
    is_known = problem.workload.cases and algorithm.compiles and not code - {"init"}
    if _captures(settings, problem.space.device):  # That takes no time, and changes nothing.
        return not (problem.workload.on_host or algorithm.on_host) and not code - {"init"}
    return "auto" if is_known and problem.space.device.type == "cpu" else False


def _captures(settings: Settings, device: torch.device) -> bool:
    return device.type == "cuda" and settings["compile"] == "auto"


def _build_scorer(settings: Settings, problem: Problem, algorithm: Algorithm, ranks: Ranks) -> Scorer:
    scorer = Scorer(problem, algorithm, ranks, settings["block"], settings["precision"])
    if (blocks := len(scorer.blocks(algorithm.size))) < ranks.size:
        share = math.ceil(algorithm.size / ranks.size)
        problem.note(f"Only {blocks} of {ranks.size} ranks have a block to score. Try block={share}.")
    return scorer
