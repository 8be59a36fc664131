"""Which genomes are validated, and when: at the start, along the way, at the end and on resuming."""

import math
from contextlib import suppress
from copy import copy
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from gaevo.core.offspring import as_offspring
from gaevo.engine.champion import Champion
from gaevo.engine.start import distinct
from gaevo.problems.base import first_objective
from gaevo.problems.budget import Halt

if TYPE_CHECKING:
    from gaevo.engine.search import Search

AT_ONCE = 256  # Genomes, of a large starting population or front.


def validate(search: "Search") -> None:
    problem, champion = search.problem, search.champion
    search.streams.begin_held_out()
    if search.generation and problem.turns_out_noisy(search.record.genomes, search.record.cost):
        search.algorithm.noisy, search.start.cost, search.validated_record = True, math.nan, math.inf
        champion.forget()  # Its score was luck.
    if len(search.start.genomes) and math.isnan(search.start.cost):
        _validate_start(search)
    if search.generation:
        favourites = search.algorithm.candidates() if search.trained is None else search.trained
        _validate_favourites(search, champion, favourites)
        search.validated_record = search.record.cost.item()
        problem.update_opponents(favourites)


def closing_champion(search: "Search") -> Champion:
    """The champion after one last validation, which the search does not remember.

    If it did, a run that was stopped and resumed would differ from one that was not.
    """
    problem, champion = search.problem, copy(search.champion)
    was_just_validated = search.generation > 0 and search.time_to_validate and not search.validation_due
    if problem.budget:
        problem.budget.release_validation()
    search.streams.begin_held_out()
    try:
        if search.validation_due and math.isnan(search.start.cost) and not problem.carried:
            _challenge(search, champion, search.start.genomes)
        if not problem.carried and (not was_just_validated or len(search.unfinished.done)):
            has_news = search.generation > 0 and not was_just_validated
            _validate_favourites(search, champion, search.algorithm.candidates() if has_news else None)
    except Halt:
        if problem.scores_are_final:
            return best_guess(search, champion)
    if problem.budget and champion.score is None and (champion := best_guess(search, champion)).score is not None:
        problem.note("No validation was finished with a finite score, so that figure is a single one from the search.")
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
        if len(champion.witnesses) and problem.scores_as_before(champion.witness_costs, costs):
            return
        if len(champion.witnesses):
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
    """All of it before the first generation. Later on only its best still matters."""
    start = search.start
    genomes = start.genomes[:1] if search.generation else start.genomes
    candidates = search.score(as_offspring(genomes), ()) if search.problem.carried else genomes
    costs = first_objective(torch.cat(_challenge(search, search.champion, candidates)))
    start.cost = costs.min().item()
    if not search.generation:
        start.genomes = genomes[costs.argsort(stable=True)]
        search.algorithm.start_at(start.genomes[0])


def _validate_favourites(search: "Search", champion: Champion, favourites: Tensor | None) -> None:
    """The algorithm's own, and the best that was ever scored, if a record is kept and it is new."""
    problem, record = search.problem, search.record
    if problem.scores_are_final and problem.others:
        _admit_front(search, champion)
        return
    candidates = record.genomes if record.cost < search.validated_record else record.genomes[:0]
    if favourites is not None:
        candidates = torch.cat([candidates, favourites]) if len(candidates) else favourites
    if problem.budget:  # No call is spent on a genome twice.
        known = champion.genome.view(-1, problem.space.size)
        candidates = distinct(torch.cat([known, candidates]))[len(known) :][: problem.budget.candidates]
    _challenge(search, champion, candidates)


def _admit_front(search: "Search", champion: Champion) -> None:
    """By the scores that the search gave, with no call."""
    problem, unfinished = search.problem, search.unfinished
    scored = [search.tried, (unfinished.genomes, unfinished.scores[unfinished.done].to(problem.space.device))]
    groups = [(genomes, problem.costs(x, problem.fitness)) for genomes, x in filter(None, scored) if len(genomes)]
    for genomes, costs in [*groups, *search.algorithm.front()]:
        if len(genomes):
            champion.admit(genomes, costs, search.generation)


def _challenge(search: "Search", champion: Champion, candidates: Tensor) -> list[Tensor]:
    """Where each call takes time they go one by one, so that a validation that is cut short has found something."""
    pieces = candidates.split(1 if search.problem.one_by_one else AT_ONCE)
    return [champion.challenge(piece, search.generation) for piece in pieces if len(piece)]
