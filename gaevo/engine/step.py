"""One generation, as a pure function of a state and random draws."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor

from gaevo.algorithms.base import Algorithm, Proposal, State, checked_state
from gaevo.core.answer import Evaluation
from gaevo.core.constraints import violation_of
from gaevo.core.draws import Draws
from gaevo.core.errors import GaevoError
from gaevo.core.evaluation import Measure, costs_of, first_objective, flipped, ranked_scores
from gaevo.core.low_rank import as_genomes
from gaevo.core.offspring import Offspring
from gaevo.core.run_axis import of_all_runs
from gaevo.core.space import Space
from gaevo.core.tracing import is_compiling, is_readable
from gaevo.problems.base import Cases, Problem


class Record(NamedTuple):
    """The first `genome` `[1, genes]` to have had the lowest `cost`. A large network's never has a row."""

    genome: Tensor
    cost: Tensor

    @property
    def genomes(self) -> Tensor:
        """`[1, genes]`, or `[0, genes]` until some cost is finite."""
        return self.genome if self.cost < math.inf else self.genome[:0]

    def updated(self, individuals: Offspring | Tensor, costs: Tensor) -> "Record":
        if not len(self.genome):
            return self
        # On few numbers, NumPy's `argmin` is quicker than its `min`.
        if is_readable(costs) and (values := costs.numpy())[values.argmin()] >= self.cost.item():
            return self
        cost, index = costs.min(0, keepdim=True)
        genome = individuals[index] if isinstance(individuals, Tensor) else as_genomes(individuals.take(index))
        return Record(genome.where(cost < self.cost, self.genome), cost[0].minimum(self.cost))


class RunState(NamedTuple):
    """All that one generation hands on to the next. The generation's number comes with its draws."""

    algorithm: State
    costs: Tensor
    """The population's, in the first objective."""
    record: Record
    """The best that was ever scored, where the score is exact."""
    infinite: Record
    """The first genome whose score was a favourable infinity, which may be an overflow or a perfect 1/0."""
    failures: Tensor
    """How many scores of the last generation were not finite."""
    failed_in_a_row: Tensor
    """Consecutive generations in which no score was finite."""
    metrics: dict[str, Tensor]
    """The user's own figures, and those of any constraints, for the history."""
    totals: dict[str, Tensor]
    """The sums of all the `Evaluation.tallies` so far."""
    progress: dict[str, Tensor]
    """The algorithm's own figures, for the history."""

    @property
    def figures(self) -> dict[str, Tensor]:
        """Those that the history has besides its usual columns."""
        steps = {"env_steps": self.totals["env_steps"]} if self.totals else {}
        return steps | self.progress | self.metrics

    @classmethod
    def empty(cls, space: Space, dtype: torch.dtype) -> Self:
        genome = torch.zeros(int(not space.is_large), space.size, dtype=space.dtype, device=space.device)
        nobody = Record(genome, genome.new_full((), math.inf, dtype=dtype))
        zero = torch.zeros((), dtype=torch.int64, device=space.device)
        return cls({}, nobody.cost.new_empty(0), nobody, nobody, zero, zero, {}, {}, {})

    def with_records_from(self, individuals: Offspring | Tensor, scores: Tensor, measures: Sequence[Measure]) -> Self:
        """With scores from outside a finished generation, and NaN where there is none. The algorithm is not told."""
        record = self.record.updated(individuals, first_objective(costs_of(scores, measures)))
        return self._replace(record=record, infinite=_first_infinite(self.infinite, individuals, scores, measures))


@dataclass
class Step:
    """`score` gives the genomes written out, if the algorithm keeps them, and their evaluation."""

    problem: Problem
    algorithm: Algorithm
    score: Callable[[Proposal, Cases, State], tuple[Tensor, Evaluation]]

    def __call__(self, state: RunState, breeding: Draws, cases: Draws) -> tuple[RunState, Tensor, Evaluation]:
        problem = self.problem
        proposal = self.algorithm.propose(state.algorithm, breeding)
        genomes, evaluation = self.score(proposal, problem.draw_cases(proposal.scored, cases), state.algorithm)
        # Under noise the best score is mostly luck, but it is all that there is if calls run out before a validation.
        keeps_record = bool(problem.budget) or not (problem.noisy or problem.workload.trained_weights)
        state = apply_scores(self.algorithm, problem.measures, state, proposal, genomes, evaluation, keeps_record)
        return state, genomes, evaluation


def apply_scores(
    algorithm: Algorithm,
    measures: Sequence[Measure],
    state: RunState,
    proposal: Proposal,
    genomes: Tensor,
    evaluation: Evaluation,
    keeps_record: bool = True,
) -> RunState:
    """The state once the `proposal` has got this `evaluation`."""
    individuals = genomes if algorithm.keeps_genomes else proposal.offspring
    scores = ranked_scores(evaluation, measures)
    every = costs_of(scores, measures)
    costs = first_objective(every)
    record = state.record.updated(individuals, costs) if keeps_record else state.record
    infinite, failures, failed_in_a_row = state.infinite, state.failures, state.failed_in_a_row
    # With no failure in the last generation or in this one, both counts stay 0.
    if _may_have_failed(costs, failures):
        infinite, failures = _first_infinite(infinite, individuals, scores, measures), costs.isposinf().sum()
        failed_in_a_row = (failed_in_a_row + 1) * (failures == len(costs))
    told = (every if algorithm.objectives > 1 else costs).clone()  # The user's `tell` may work in place.
    notes = proposal.notes
    if algorithm.reads_constraints and evaluation.constraints is not None:
        notes = notes | {"constraints": evaluation.constraints, "raw_costs": costs_of(evaluation.score, measures)}
    if algorithm.reads_descriptors and evaluation.descriptors is not None:
        notes = notes | {"descriptors": evaluation.descriptors}
    after = algorithm.tell(state.algorithm | notes, genomes, told)
    shown = algorithm.population_costs(checked_state(after, "tell"), costs)
    metrics = _metrics(state.metrics, evaluation, costs, None if algorithm.noisy else record.cost)
    totals = {name: state.totals.get(name, 0) + x.sum(0) for name, x in (evaluation.tallies or {}).items()}
    progress = algorithm.progress(after)
    if shared := progress.keys() & metrics.keys():
        raise GaevoError(f'a metric is named "{min(shared)}", as a figure of this algorithm is. Rename it.')
    return RunState(after, shown, record, infinite, failures, failed_in_a_row, metrics, totals, progress)


def _metrics(
    before: dict[str, Tensor], evaluation: Evaluation, costs: Tensor, best: Tensor | None
) -> dict[str, Tensor]:
    """Those of the individual with the `best` cost so far. Under noise that is None, and they are means."""
    columns, shares = dict(evaluation.metrics or {}), {}
    if not (columns or before or evaluation.constraints is not None):
        return before
    if evaluation.constraints is not None or "violation" in before:
        violation = torch.zeros_like(costs) if evaluation.constraints is None else violation_of(evaluation.constraints)
        columns = {"violation": violation.where(costs < math.inf, math.nan), **columns}
        shares = {"feasible": (columns["violation"] == 0).double().mean()}
    if best is None:
        figures = {name: values.nanmean() for name, values in columns.items()}
    elif costs.min() <= best or not before:
        figures = {name: values[costs.argmin()] for name, values in columns.items()}
    else:
        figures = before
    unknown = dict.fromkeys([*before, *shares, *columns], costs.new_full((), math.nan))
    return unknown | figures | shares


def _may_have_failed(costs: Tensor, failures_before: Tensor) -> bool:
    if is_readable(costs):
        return bool(failures_before.item() or (values := costs.numpy())[values.argmax()] == math.inf)
    if costs.is_cpu and not is_compiling():  # In a batch.
        return bool(of_all_runs(failures_before).any() or of_all_runs(costs).max().item() == math.inf)
    return True


def _first_infinite(
    record: Record, individuals: Offspring | Tensor, scores: Tensor, measures: Sequence[Measure]
) -> Record:
    is_favourable = flipped(scores, measures).isneginf().view(len(scores), -1).any(1)
    return record.updated(individuals, torch.where(is_favourable, 0, math.inf))
