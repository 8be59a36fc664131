"""Which genomes are validated, and when: at the start, along the way, at the end and on resuming."""

import math
from contextlib import suppress
from copy import copy
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from gaevo.engine.champion import Champion
from gaevo.engine.start import distinct
from gaevo.operators.brood import as_brood
from gaevo.problems.base import changed_code, same_scores
from gaevo.problems.budget import Halt

if TYPE_CHECKING:
    from gaevo.engine.search import Search

AT_ONCE = 256  # Genomes, of a large starting population or front.


def validate(search: "Search") -> None:
    problem, champion = search.problem, search.champion
    search.streams.begin_held_out()
    if search.generation and problem.turns_out_noisy(search.record.genomes, search.record.cost):
        search.algorithm.noisy, search.start.cost = True, math.nan
        champion.forget()  # Its score was luck.
    if len(search.start.genomes) and math.isnan(search.start.cost):
        _validate_start(search)
    if search.generation:
        favourites = search.algorithm.candidates() if search.trained is None else search.trained
        _validate_favourites(search, champion, favourites)
        problem.meet(favourites)


def closing_champion(search: "Search") -> Champion:
    """The champion after one last validation, which the search does not remember.

    If it did, a run that was stopped and resumed would differ from one that was not.
    """
    problem, champion = search.problem, copy(search.champion)
    if problem.budget:
        problem.budget.release_validation()
    is_current = search.time_to_validate and search.generation and not search.validation_due
    if problem.carried or (is_current and not (problem.scores_are_final and len(search.unfinished.done))):
        return champion
    search.streams.begin_held_out()
    try:
        if search.validation_due and math.isnan(search.start.cost):
            _challenge(search, champion, search.start.genomes)
        _validate_favourites(search, champion, search.algorithm.candidates() if search.generation else None)
    except Halt:
        if problem.noisy and champion.score is None:
            problem.notices = [*problem.notices, "No validation fitted in the limits, so its figure is a single score."]
        return best_guess(search, champion)
    return champion


def best_guess(search: "Search", champion: Champion) -> Champion:
    """The best champion that can be had with no validation, for when there is no time or way to hold one."""
    problem, algorithm, champion = search.problem, search.algorithm, copy(champion)
    if problem.scores_are_final or (problem.budget and champion.score is None):
        if problem.others:
            _admit_front(search, champion)
        elif len(best := search.record.genomes):
            champion.admit(best, search.record.cost[None], search.generation)
    elif not len(champion.genome) and not problem.others and algorithm.costs.isfinite().any():
        champion.genome = algorithm.candidates()[0]  # It has no score, so it is saved but never reported.
    return champion


def require_same_scores(search: "Search") -> None:
    """On resuming. Code is stored by its name alone, so its answers have to show that it is still the same."""
    problem, champion = search.problem, search.champion

    def costs() -> Tensor:
        search.streams.begin_held_out()
        return problem.costs(problem.validate_again(champion.witnesses), problem.objective)

    with suppress(Halt):
        problem.require_same_code()
        if not len(champion.witnesses):
            rescore_champion(search)
        elif not same_scores(now := costs(), champion.witness_costs, 1e-7):
            if same_scores(now, costs()):
                raise changed_code(*(problem.objective.flip(x) for x in (champion.witness_costs, now)))
            problem.warn("Your code has noise that gaevo cannot seed, so a change to it would go unnoticed.")
            rescore_champion(search)


def rescore_champion(search: "Search") -> None:
    """For when its score may no longer compare with new ones."""
    champion = copy(search.champion)
    search.streams.begin_held_out()
    with suppress(Halt):
        _challenge(search, champion, champion.forget())
        if champion.score is not None:
            champion.improved_at, search.champion = search.champion.improved_at, champion


def _validate_start(search: "Search") -> None:
    start = search.start
    candidates = search.score(as_brood(start.genomes), ()) if search.problem.carried else start.genomes
    costs = torch.cat(_challenge(search, search.champion, candidates)).view(len(candidates), -1)[:, 0]
    start.genomes, start.cost = start.genomes[costs.argsort(stable=True)], costs.min().item()
    if not search.generation:
        search.algorithm.start_at(start.genomes[0])


def _validate_favourites(search: "Search", champion: Champion, favourites: Tensor | None) -> None:
    """The algorithm's own, and where scores are exact the best that was ever scored."""
    problem = search.problem
    if problem.scores_are_final and problem.others:
        _admit_front(search, champion)
        return
    candidates = search.record.genomes
    if problem.scores_are_final and search.record.cost >= champion.cost:
        candidates = candidates[:0]
    if favourites is not None:
        candidates = favourites if problem.noisy or problem.carried else torch.cat([candidates, favourites])
    if problem.scores_are_final:  # No call is spent on a genome twice.
        known = champion.genome.view(-1, problem.space.size)
        candidates = distinct(torch.cat([known, candidates]))[len(known) :]
    _challenge(search, champion, candidates[: problem.budget.candidates] if problem.budget else candidates)


def _admit_front(search: "Search", champion: Champion) -> None:
    for genomes, costs in [*search.loose, *search.algorithm.front()]:
        if len(genomes):
            champion.admit(genomes, costs, search.generation)


def _challenge(search: "Search", champion: Champion, candidates: Tensor) -> list[Tensor]:
    """Where each call takes time they go one by one, so that a validation that is cut short has found something."""
    size = 1 if search.problem.budget and search.problem.budget.one_by_one else AT_ONCE
    return [champion.challenge(piece, search.generation) for piece in candidates.split(size) if len(piece)]
