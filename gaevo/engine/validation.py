"""Which genomes are validated: at the start, along the way and at the end."""

import math
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from gaevo.algorithms.base import Proposal
from gaevo.core.answer import Evaluation
from gaevo.core.evaluation import costs_of, first_objective
from gaevo.engine.archives import Archive
from gaevo.engine.start import distinct
from gaevo.problems.budget import Halt
from gaevo.problems.custom import Custom

if TYPE_CHECKING:
    from gaevo.engine.search import Search

AT_ONCE = 256  # Genomes, of a large starting population or front.


def validate(search: "Search", scores: Tensor | None = None) -> None:
    """`scores` are those of the `contenders`, if a batch has worked them out.

    The user's function is called by one rank only, since every call counts.
    """
    try:
        if not (search.problem.budget and search.ranks.rank):
            with _charged(search, is_closing=False):
                _validate(search, scores)
            search.validation_due = False
    except Halt as halt:
        search.halted = halt.args[0]
    if search.problem.budget or not search.generation:
        search.agree_with_leader()


def closing_archive(search: "Search", scores: Tensor | None = None) -> Archive:
    """The archive after one last validation, which the search does not remember.

    If it did, a run that was stopped and resumed would differ from one that was not.
    """
    problem, archive = search.problem, copy(search.archive)
    if problem.workload.trained_weights:  # Every generation has been validated.
        return archive
    if problem.budget:
        problem.budget.release_validation()
    search.streams.begin_held_out()
    try:
        with _charged(search, is_closing=True):
            if search.validation_due and math.isnan(search.start.cost):
                challenge(search, archive, search.start.genomes)
            if has_news(search):
                _validate_favourites(search, archive, _candidates(search), scores)
            elif not search.generation or len(search.unfinished.done):
                _validate_favourites(search, archive, None)
    except Halt:
        if problem.scores_are_final:
            return best_guess(search, archive)
    if problem.budget and archive.score is None and (archive := best_guess(search, archive)).score is not None:
        problem.note("No validation was finished with a finite score, so that figure is a single one from the search.")
    return archive


def has_news(search: "Search") -> bool:
    """Whether there has been a generation since the last validation."""
    return search.generation > 0 and (search.validation_due or not search.time_to_validate)


def contenders(search: "Search") -> Tensor:
    """The genomes that a validation would score now."""
    return _with_record(search, _candidates(search))


def best_guess(search: "Search", archive: Archive) -> Archive:
    """The best archive that can be had with no validation, for when there is no time or way to hold one."""
    problem, record, archive = search.problem, search.state.record, copy(archive)
    if problem.scores_are_final or (problem.budget and archive.score is None):
        if len(problem.objectives) > 1:
            _admit_front(search, archive)
        elif len(record.genomes):
            archive.admit(record.genome, record.cost[None], search.generation)
    elif not len(archive.members) and len(problem.objectives) == 1 and search.state.costs.isfinite().any():
        archive.members = _candidates(search)[:1]  # It has no score, so it is saved but never reported.
    return archive


def challenge(search: "Search", archive: Archive, candidates: Tensor) -> list[Tensor]:
    """Where each call takes time they go one by one, so that a validation that is cut short has found something."""
    pieces = candidates.split(1 if search.problem.one_by_one else AT_ONCE)
    return [archive.challenge(search.problem.as_members(piece), search.generation) for piece in pieces if len(piece)]


def _charged(search: "Search", is_closing: bool) -> AbstractContextManager[None]:
    allowance = search.problem.allowance
    return allowance.validation(is_closing) if allowance else nullcontext()


def _validate(search: "Search", scores: Tensor | None) -> None:
    problem, record = search.problem, search.state.record
    search.streams.begin_held_out()
    if search.generation and isinstance(problem, Custom):
        _look_for_noise(search, problem)
    if len(search.start.genomes) and math.isnan(search.start.cost):
        _validate_start(search)
    if search.trained:
        _admit_trained(search, *search.trained)
    elif search.generation:
        _validate_favourites(search, search.archive, favourites := _candidates(search), scores)
        search.validated_record = record.cost.item()
        problem.update_opponents(favourites)
    if problem.space.is_large and len(search.start.genomes) and len(search.archive.members):
        # One copy fewer. A restart goes back to the champion.
        search.start.genomes = problem.genome_in(search.archive.members[0])[None]


def _look_for_noise(search: "Search", problem: Custom) -> None:
    """If there is some, the scores so far were luck. A large network has no record, and its champion is its start."""
    record, archive = search.state.record, search.archive
    if len(record.genome) and problem.turns_out_noisy(record.genomes, record.cost):
        search.algorithm.noisy, search.start.cost, search.validated_record = True, math.nan, math.inf
        archive.forget()
    elif not len(record.genome) and problem.turns_out_noisy(archive.members[:1], record.cost.new_tensor(archive.cost)):
        search.algorithm.noisy = True
        challenge(search, archive, archive.forget())


def _validate_start(search: "Search") -> None:
    """Validate every starting genome before the first generation, and later only the best."""
    start = search.start
    genomes = start.genomes[:1] if search.generation else start.genomes
    if search.problem.workload.trained_weights:
        costs = first_objective(_admit_trained(search, genomes, search.scorer(Proposal(genomes, {}), (), {})[1]))
    else:
        costs = first_objective(torch.cat(challenge(search, search.archive, genomes)))
    start.cost = costs.min().item()
    if not search.generation and len(genomes) > 1:
        start.genomes = genomes[costs.argsort(stable=True)]


def _candidates(search: "Search") -> Tensor:
    return search.algorithm.favourites(search.state.algorithm)


def _with_record(search: "Search", favourites: Tensor | None) -> Tensor:
    """The algorithm's own, after the best that was ever scored, if a record is kept and it is new."""
    record = search.state.record
    best = record.genome if record.cost < search.validated_record else record.genome[:0]
    return best if favourites is None else torch.cat([best, favourites]) if len(best) else favourites


def _validate_favourites(
    search: "Search", archive: Archive, favourites: Tensor | None, scores: Tensor | None = None
) -> None:
    problem = search.problem
    if problem.scores_are_final and len(problem.objectives) > 1:
        _admit_front(search, archive)
        return
    candidates = _with_record(search, favourites)
    if scores is not None:
        archive.admit(candidates, costs_of(scores, problem.objectives), search.generation)
        return
    if problem.budget:  # No call is spent on a genome twice.
        record = search.state.record
        if problem.scores_are_final and problem.one_by_one and record.cost < min(search.validated_record, archive.cost):
            archive.admit(record.genome, record.cost[None], search.generation)
        candidates = distinct(candidates, archive.members[:1])[: problem.budget.candidates]
    challenge(search, archive, candidates)


def _admit_trained(search: "Search", genomes: Tensor, evaluation: Evaluation) -> Tensor:
    """Their scores are validation scores already. Gives their costs."""
    assert evaluation.trained_weights is not None
    members = torch.cat([genomes[: len(evaluation.score)], evaluation.trained_weights], 1)
    search.archive.admit(members, costs := costs_of(evaluation.score, search.problem.objectives), search.generation)
    return costs


def _admit_front(search: "Search", archive: Archive) -> None:
    """By the scores that the user's function gave in the search, with no call."""
    problem, unfinished = search.problem, search.unfinished
    assert isinstance(problem, Custom)
    scored = [(problem.tried, problem.answers), (unfinished.genomes, unfinished.ranked_scores.cpu()[unfinished.done])]
    groups = [(genomes, costs_of(x.to(genomes.device), problem.measures)) for genomes, x in scored if len(genomes)]
    for genomes, costs in groups + (search.algorithm.front(search.state.algorithm) if search.generation else []):
        if len(genomes):
            archive.admit(genomes, costs, search.generation)
