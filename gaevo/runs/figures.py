"""The content of result.json."""

import math
from typing import Any

from gaevo.core.constraints import is_infeasible
from gaevo.core.wiring import Wiring
from gaevo.engine.archives import Archive, Front
from gaevo.engine.search import Search
from gaevo.problems.base import Report
from gaevo.problems.budget import Halt
from gaevo.problems.custom import Custom
from gaevo.runs.champion import front_rows
from gaevo.runs.elites import Elites, elites_of, notices_on

FEW_GENERATIONS = 3
NOT_FEASIBLE = "Nothing feasible was found. Check that the constraints can all be met, or search for longer."


def tested(search: Search, archive: Archive, network: Any) -> Report:
    search.streams.begin_held_out()
    try:
        return search.problem.test(archive.members[0] if isinstance(search.problem, Custom) else network)
    except Halt:  # An exact score needs no test. A noisy one then has no honest figure.
        return Report(math.nan, math.nan, {}) if search.problem.noisy else Report(archive.score or 0.0, 0.0, {})


def figures_of(search: Search, archive: Archive, test: Report, reason: str) -> dict[str, Any]:
    problem, infinite = search.problem, search.state.infinite.genomes
    space, elites = problem.space, elites_of(search)
    return {
        "objective": finite(test.objective),
        "objective_error": finite(test.error),
        "objective_name": problem.objective.name,
        "maximise": problem.objective.maximise,
        "fitness_name": problem.fitness.name,
        "fitness_maximise": problem.fitness.maximise,
        "feasible": _is_feasible(archive, test),
        "constraints": test.constraints and [finite(value) for value in test.constraints],
        "validation": finite(archive.score or 0.0),
        "start": None if is_infeasible(search.start.cost) else finite(problem.objective.flip(search.start.cost)),
        "metrics": {name: finite(value) for name, value in test.metrics.items()},
        "sample": problem.sample(archive.members[0], 0),
        "design": problem.design(archive.members[0]),
        "front": front_rows(archive) if isinstance(archive, Front) else None,
        "archive": None if elites is None else _archive_figures(elites),
        "wiring": space.sizes_of(problem.genome_in(archive.members[0])) if isinstance(space, Wiring) else None,
        "genes": problem.space.size,
        "data_checksum": getattr(problem, "fingerprint", None),
        "generations": search.generation,
        "evaluations": search.evaluations + int(search.unfinished.done.sum()),
        "calls": problem.budget.calls if problem.budget else None,
        "env_steps": search.env_steps if problem.workload.tallies else None,
        "non_finite": search.non_finite,
        "infinite_genome": [finite(gene) for gene in infinite[0].tolist()] if len(infinite) else None,
        "seconds": search.seconds,
        "compile_seconds": search.compiler.seconds,
        "stop_reason": reason,
        "seed": search.streams.seed,
        "device": str(problem.space.device),
        "notices": [*notices_of(search), *_closing_notices(search, archive, test, reason), *notices_on(elites)],
    }


def notices_of(search: Search) -> list[str]:
    problem = search.problem
    return list(dict.fromkeys([*problem.notices, *(problem.model.notices if problem.model else ()), *problem.warnings]))


def finite(value: float) -> float | None:
    """JSON has no NaN."""
    return value if math.isfinite(value) else None


def _archive_figures(elites: Elites) -> dict[str, Any]:
    figures = {"coverage": elites.coverage, "qd_score": finite(elites.qd_score), "baseline": finite(elites.baseline)}
    return {"members": len(elites), **figures, "grid": elites.grid}


def _is_feasible(archive: Archive, test: Report) -> bool:
    return not is_infeasible(archive.cost) if test.constraints is None else all(x <= 0 for x in test.constraints)


def _is_flat(search: Search) -> bool:
    problem = search.problem
    if not isinstance(problem, Custom) or not len(problem.tried) or problem.noisy or len(problem.objectives) > 1:
        return False
    return bool((problem.fitness.cost(problem.answers) == search.state.record.cost).all())


def _closing_notices(search: Search, archive: Archive, test: Report, reason: str) -> list[str]:
    """These describe one ending, so a resumed run does not keep them."""
    notices, start = search.algorithm.notices(search.state.algorithm), search.start
    if not _is_feasible(archive, test):
        notices.append(NOT_FEASIBLE)
    if start.cost == math.inf:
        notices.append("The start has no finite score.")
    elif search.generation and start.cost <= archive.cost:
        notices.append("Nothing was better than the start, so it is the champion.")
    elif search.generation and _is_flat(search):
        notices.append("Nothing beat the first genome tried. If the score is flat there, set bounds or start.")
    cost = search.problem.objective.flip
    if cost(test.objective) + (finite(test.error) or 0) >= cost(test.metrics.get("baseline", math.nan)):
        notices.append("Within its error, the test score is no better than that of a guess that ignores the inputs.")
    if reason == "time_limit" and search.problem.allowance and search.generation < FEW_GENERATIONS:
        notices.append(
            f"Only {search.generation} generations fitted in the time. Raise time_limit, or lower population."
        )
    if reason == "time_limit" and search.problem.budget and search.generation < FEW_GENERATIONS:
        notices.append(
            f"Fewer than {FEW_GENERATIONS} generations of {search.algorithm.size:,} fitted in the time, so the search "
            "was mostly random. Lower population, or set evaluations, which sizes it."
        )
    return notices
