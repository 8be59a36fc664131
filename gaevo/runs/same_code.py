"""Code is stored by its name alone, so on resuming its answers have to show that it is still the same."""

import math
from collections.abc import Callable
from contextlib import suppress
from copy import copy

from torch import Tensor

from gaevo.core.constraints import feasible_only
from gaevo.core.errors import GaevoError
from gaevo.core.evaluation import are_alike, costs_of, flipped
from gaevo.engine.search import Search
from gaevo.engine.validation import challenge
from gaevo.problems.base import Problem
from gaevo.problems.budget import Halt
from gaevo.problems.custom import Custom
from gaevo.problems.repeats import TOLERANCE
from gaevo.runs.elites import Elites, elites_of

CONFIRMATIONS = 3  # Of a changed score, lest it be noise.
DRIFT = 1e-3  # Of the grid's width, for a descriptor's rounding.


def require_same_scores(search: Search) -> None:
    problem, archive = search.problem, search.archive

    def costs() -> Tensor:
        search.streams.begin_held_out()
        return costs_of(problem.validate(archive.witnesses), problem.objectives)

    with suppress(Halt):
        if problem.model:
            problem.model.require_same_code()
        # The champion may lie where a change makes no difference.
        if isinstance(problem, Custom) and len(problem.tried):
            _scores_as_before(problem, *problem.first_costs())
        if isinstance(problem, Custom) and not problem.noisy and (elites := elites_of(search)):
            _require_same_descriptors(problem, elites)
        if len(archive.witnesses) and _scores_as_before(problem, archive.witness_costs.to(problem.space.device), costs):
            return
        if len(archive.witnesses):
            problem.warn("Your code has noise that gaevo cannot seed, so a change to it would go unnoticed.")
        validate_archive_again(search)


def validate_archive_again(search: Search) -> None:
    """For when its scores may no longer compare with new ones."""
    archive = copy(search.archive)
    search.streams.begin_held_out()
    with suppress(Halt):
        challenge(search, archive, archive.forget())
        if archive.score is not None:
            archive.improved_at, search.archive = search.archive.improved_at, archive


def _require_same_descriptors(problem: Custom, elites: Elites) -> None:
    """By the worst member, since the best may lie where a change makes no difference."""
    genome, before = elites.genomes[-1:].to(problem.space.device), elites.descriptors[-1:]
    low, high, _ = before.new_tensor(elites.grid).T
    now = (answer := problem.calls.once(genome, problem.seed)).descriptors
    if now is not None and now.shape == before.shape and ((now.cpu() - before).abs() <= DRIFT * (high - low)).all():
        return
    if all(are_alike(answer, problem.calls.once(genome, seed)) for seed in problem.test_seeds[:CONFIRMATIONS]):
        raise GaevoError(
            f"a genome whose descriptors were {before[0].tolist()} in this run now has others, so the archive would "
            "mix two maps. To begin a new run from its members, give result.archive.genomes as start."
        )


def _scores_as_before(problem: Problem, before: Tensor, rescore: Callable[[], Tensor]) -> bool:
    """Whether `rescore` gives the costs from `before`. If not, and that is no noise, the code has changed."""

    def same(one: Tensor, other: Tensor) -> bool:
        return problem.same_costs(one, other) if isinstance(problem, Custom) else one.allclose(other, TOLERANCE, 1e-7)

    if same(now := rescore(), before):
        return True
    with suppress(Halt):
        is_unseeded = isinstance(problem, Custom) and not problem.is_seeded()
        if is_unseeded or not all(same(rescore(), now) for _ in range(CONFIRMATIONS)):
            return False
    place = (before - now).nan_to_num().abs().argmax()
    old, new = (flipped(feasible_only(costs, math.nan), problem.objectives).flatten()[place] for costs in (before, now))
    raise GaevoError(
        f"a genome that scored {old:.9g} in this run now scores {new:.9g}, so your fitness, metric, module or "
        "environment has changed, which would make this another experiment. To begin a new run from this one's "
        "champion, give its folder as start."
    )
