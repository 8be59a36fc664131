"""The content of result.json."""

import math
from typing import Any

from gaevo.engine.champion import Champion, Front
from gaevo.engine.search import Search
from gaevo.problems.base import Report
from gaevo.problems.budget import Halt
from gaevo.runs.champion import front_rows

FEW_GENERATIONS = 3


def tested(search: Search, champion: Champion, network: Any) -> Report:
    search.streams.begin_held_out()
    try:
        return search.problem.test(network)
    except Halt:  # An exact score needs no test. A noisy one then has no honest figure.
        return Report(math.nan, math.nan, {}) if search.problem.noisy else Report(champion.score or 0.0, 0.0, {})


def figures_of(search: Search, champion: Champion, test: Report, reason: str) -> dict[str, Any]:
    problem, infinite = search.problem, search.failures.infinite.genomes
    return {
        "objective": finite(test.objective),
        "objective_error": finite(test.error),
        "objective_name": problem.objective.name,
        "maximise": problem.objective.maximise,
        "validation": champion.score,
        "start": finite(problem.objective.flip(search.start.cost)),
        "metrics": {name: finite(value) for name, value in test.metrics.items()},
        "sample": problem.sample(champion.genome, 0),
        "design": problem.design(champion.genome),
        "front": front_rows(champion) if isinstance(champion, Front) else None,
        "genes": problem.space.size,
        "data_checksum": getattr(problem, "fingerprint", None),
        "generations": search.generation,
        "evaluations": search.evaluations + int(search.unfinished.done.sum()),
        "calls": problem.budget.calls if problem.budget else None,
        "non_finite": int(search.non_finite),
        "infinite_genome": [finite(gene) for gene in infinite[0].tolist()] if len(infinite) else None,
        "seconds": search.seconds,
        "compile_seconds": search.score.compiler.seconds,
        "stop_reason": reason,
        "seed": search.streams.seed,
        "device": str(problem.space.device),
        "notices": [*notices_of(search), *_closing_notices(search, champion, reason)],
    }


def notices_of(search: Search) -> list[str]:
    return list(dict.fromkeys([*search.problem.notices, *search.problem.warnings]))


def finite(value: float) -> float | None:
    """JSON has no NaN."""
    return value if math.isfinite(value) else None


def _is_flat(search: Search) -> bool:
    problem = search.problem
    if not search.tried or not problem.scores_are_final or problem.others:
        return False
    return bool((problem.fitness.cost(search.tried[1]) == search.record.cost).all())


def _closing_notices(search: Search, champion: Champion, reason: str) -> list[str]:
    """These describe one ending, so a resumed run does not keep them."""
    notices, start = [], search.start
    if start.cost == math.inf:
        notices.append("The start has no finite score.")
    elif search.generation and start.cost <= champion.cost:
        notices.append("Nothing was better than the start, so it is the champion.")
    elif search.generation and _is_flat(search):
        notices.append("Nothing beat the first genome tried. If the score is flat there, set bounds or start.")
    if reason == "time_limit" and search.problem.budget and search.generation < FEW_GENERATIONS:
        notices.append(
            f"Fewer than {FEW_GENERATIONS} generations of {search.algorithm.size:,} fitted in the time, so the search "
            "was mostly random. Lower population, or set evaluations, which sizes it."
        )
    return notices
