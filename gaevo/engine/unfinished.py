"""Scoring that may have to stop halfway, since the user's function is slow or its calls run out."""

import math
from itertools import repeat

import torch
from torch import Tensor

from gaevo.algorithms.base import Proposal, State
from gaevo.core.answer import Evaluation
from gaevo.core.evaluation import Details, details_of, place_details, ranked_scores, with_details
from gaevo.core.low_rank import Individuals, as_genomes
from gaevo.core.offspring import Offspring, as_offspring
from gaevo.core.state import Stateful
from gaevo.engine.scoring import Scorer
from gaevo.problems.base import Cases
from gaevo.problems.budget import Budget, Halt
from gaevo.problems.custom import Custom


class Unfinished(Stateful):
    """The `scores` so far of the next generation, and which are `done`. A resumed run breeds it again, and goes on."""

    remembered = ("scores", "details", "done", "genomes")

    def __init__(self, scorer: Scorer) -> None:
        self.scorer = scorer
        self.clear()

    def clear(self) -> None:
        self.offspring: Offspring | None = None
        self.scores = torch.empty(0, dtype=self.scorer.problem.workload.dtype)
        self.details: Details = {}
        self.done = torch.empty(0, dtype=torch.bool)
        self.genomes = torch.empty(0, device=self.scorer.problem.space.device)
        """Those that are done, where there are several objectives and any of them may belong on the front."""

    @torch.inference_mode(False)
    @torch.no_grad()
    def __call__(self, proposal: Proposal, cases: Cases, state: State) -> tuple[Tensor, Evaluation]:
        """Score as `Scorer` does, but raise `Halt` when the budget runs out."""
        problem, count = self.scorer.problem, proposal.scored
        assert isinstance(problem, Custom)
        budget = problem.budget
        # A batch that is cut may round or draw otherwise, so only a first generation is.
        if not budget.one_by_one and not len(self.done) and (budget.has_searched or count <= budget.left):
            budget.spend(count)
            result = self.scorer(proposal, cases, state)
        else:
            result = self.scorer.whole(proposal), self._finish(problem, proposal, cases)
            self.clear()
        budget.has_searched = True
        return result

    def so_far(self) -> tuple[Offspring, Tensor] | None:
        """The generation that is under way, and its scores, with NaN where there is none yet."""
        problem = self.scorer.problem
        if self.offspring is not None and len(problem.objectives) > 1:
            self.genomes = as_genomes(self.offspring.take(self.done.nonzero()[:, 0].to(problem.space.device)))
        return None if self.offspring is None else (self.offspring, self.ranked_scores)

    @property
    def ranked_scores(self) -> Tensor:
        return ranked_scores(self._evaluation(), self.scorer.problem.measures)

    def _evaluation(self) -> Evaluation:
        return with_details(self.scores.to(self.scorer.problem.space.device), self.details)

    def _finish(self, problem: Custom, proposal: Proposal, cases: Cases) -> Evaluation:
        """Ranks take the waiting individuals in turn."""
        ranks, budget, count = self.scorer.ranks, problem.budget, proposal.scored
        if len(self.done) != count:
            self.scores = self.scores.new_full(problem.shape_of_scores(count), math.nan)
            self.done, self.details = torch.zeros(count, dtype=torch.bool), {}
        self.offspring, waiting = as_offspring(proposal.offspring), (~self.done).nonzero()[:, 0]
        affordable = waiting[: int(min(len(waiting), max(0, budget.left)))]
        own, reason = affordable[ranks.rank :: ranks.size], None
        try:
            for rows in own.split(self.scorer.block_size) if len(own) else ():
                is_whole = len(rows) == count
                made = self.offspring.make() if is_whole else self.offspring.take(rows.to(problem.space.device))
                made = made if problem.workload.takes_low_rank else as_genomes(made)
                self._score(problem, rows, made.to(self.scorer.dtype), cases)
        except Halt as halt:
            reason = halt.args[0]
        if ranks.size > 1:
            self._share(own, budget)
        if not self.done.all():  # With no reason here, another rank has one.
            raise Halt(reason or ("evaluations" if self.done[affordable].all() else None))
        return self._evaluation()

    def _score(self, problem: Custom, rows: Tensor, genomes: Individuals, cases: Cases) -> None:
        budget = problem.budget
        if not budget.one_by_one:
            budget.spend(len(rows))
            evaluation = problem.score(genomes, cases)
            self.scores[rows], self.done[rows] = evaluation.score.cpu(), True
            place_details(self.details, len(self.done), rows, {n: x.cpu() for n, x in details_of(evaluation).items()})
            return
        scores, done, was_cut = self.scores.numpy(), self.done.numpy(), False
        for row, answer in problem.calls.each(zip(rows.tolist(), genomes, repeat(problem.seed))):
            score = answer.score
            is_finite = math.isfinite(score) if isinstance(score, float) else score.isfinite().all()
            # Ctrl-C reaches the function's own subprocesses too, and their failure is not the genome's.
            if not is_finite and budget.interrupted and budget.interrupted():
                was_cut = True
                continue
            place_details(self.details, len(done), row, details_of(answer))
            scores[row], done[row] = score if isinstance(score, float) else score.tolist(), True
        if was_cut:
            raise Halt("signal")

    def _share(self, own: Tensor, budget: Budget) -> None:
        ranks = self.scorer.ranks
        fresh = torch.zeros_like(self.done).index_fill_(0, own, True) & self.done
        scores = torch.zeros_like(self.scores)
        scores[fresh] = self.scores[fresh]
        scores, everyones = ranks.all_reduce(scores), ranks.all_reduce(fresh.int()).bool()
        self.scores[everyones], self.done = scores[everyones], self.done | everyones
        for rows, part in ranks.all_gather((fresh, {name: x.cpu()[fresh] for name, x in self.details.items()})):
            place_details(self.details, len(self.done), rows, part)
        budget.calls += int(everyones.sum() - fresh.sum())
