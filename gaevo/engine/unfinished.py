"""A generation that may have to stop halfway, since the user's function is slow or its calls run out."""

import math

import numpy as np
import torch
from torch import Tensor

from gaevo.core.low_rank import as_genomes
from gaevo.core.offspring import Offspring
from gaevo.core.state import Stateful
from gaevo.engine.scoring import Scorer
from gaevo.problems.base import Cases
from gaevo.problems.budget import Budget, Halt


class Unfinished(Stateful):
    """The `scores` so far of the next generation, and which are `done`. A resumed run breeds it again, and goes on."""

    remembered = optional = ("scores", "done", "genomes")

    def __init__(self, scorer: Scorer) -> None:
        self.scorer = scorer
        self.clear()

    def clear(self) -> None:
        self.offspring: Offspring | None = None
        self.scores = torch.empty(0, dtype=self.scorer.problem.dtype)
        self.done = torch.empty(0, dtype=torch.bool)
        self.genomes = torch.empty(0, device=self.scorer.problem.space.device)
        """Those that are done, where there are several objectives and any of them may belong on the front."""

    def finish(self, offspring: Offspring, cases: Cases, budget: Budget) -> Tensor:
        """Every score, or `Halt`. Ranks take the waiting individuals in turn."""
        ranks, problem = self.scorer.ranks, self.scorer.problem
        for block in self.scorer.blocks(len(offspring)):
            offspring.part(block).store()
        if len(self.done) != len(offspring):
            shape = (len(offspring), 1 + len(problem.others)) if problem.others else (len(offspring),)
            self.scores, self.done = (
                self.scores.new_full(shape, math.nan),
                torch.zeros(len(offspring), dtype=torch.bool),
            )
        self.offspring, waiting = offspring, (~self.done).nonzero()[:, 0]
        affordable = waiting[: int(min(len(waiting), max(0, budget.left)))]
        own, reason = affordable[ranks.rank :: ranks.size], None
        try:
            for rows in own.split(self.scorer.most) if len(own) else ():
                self._score(rows, as_genomes(offspring.take(rows.to(problem.space.device))), cases, budget)
        except Halt as halt:
            reason = halt.args[0]
        if ranks.size > 1:
            self._share(own, budget)
        if not self.done.all():  # With no reason here, another rank has one.
            raise Halt(reason or ("evaluations" if self.done[affordable].all() else None))
        return self.scores.to(problem.space.device)

    def _score(self, rows: Tensor, genomes: Tensor, cases: Cases, budget: Budget) -> None:
        problem, genomes = self.scorer.problem, genomes.to(self.scorer.dtype)
        if not budget.one_by_one:
            budget.spend(len(rows))
            self.scores[rows], self.done[rows] = problem.score(genomes, cases).cpu(), True
            return
        scores, done = self.scores.numpy(), self.done.numpy()
        for row, genome in zip(rows.tolist(), genomes):
            budget.spend(1)
            score = problem.score_one(genome)
            is_finite = math.isfinite(score) if isinstance(score, float) else np.isfinite(score).all()
            # Ctrl-C reaches the function's own subprocesses too, and their failure is not the genome's.
            if not is_finite and budget.interrupted and budget.interrupted():
                raise Halt("signal")
            scores[row], done[row] = score, True

    def _share(self, own: Tensor, budget: Budget) -> None:
        ranks = self.scorer.ranks
        fresh = torch.zeros_like(self.done).index_fill_(0, own, True) & self.done
        scores = torch.zeros_like(self.scores)
        scores[fresh] = self.scores[fresh]
        scores, everyones = ranks.all_reduce(scores), ranks.all_reduce(fresh.int()).bool()
        self.scores[everyones], self.done = scores[everyones], self.done | everyones
        budget.calls += int(everyones.sum() - fresh.sum())
