"""A generation that may have to stop halfway, since the user's function is slow or its calls run out."""

import math

import torch
from torch import Tensor

from gaevo.engine.scoring import Scorer
from gaevo.low_rank import as_genomes
from gaevo.operators.brood import Brood
from gaevo.problems.base import Cases
from gaevo.problems.budget import Budget, Halt
from gaevo.state import Stateful


class Unfinished(Stateful):
    """The `scores` so far of the next generation, and which are `done`. A resumed run breeds it again, and goes on."""

    remembered = optional = ("scores", "done")

    def __init__(self, scorer: Scorer) -> None:
        self.scorer = scorer
        self.clear()

    def clear(self) -> None:
        self.scores = torch.empty(0, dtype=self.scorer.problem.dtype)
        self.done = torch.empty(0, dtype=torch.bool)

    def finish(self, brood: Brood, cases: Cases, budget: Budget) -> Tensor:
        """Every score, or `Halt`. Ranks take the waiting individuals in turn."""
        ranks, others = self.scorer.ranks, self.scorer.problem.others
        if len(self.done) != len(brood):
            self.scores = self.scores.new_full((len(brood), 1 + len(others)) if others else (len(brood),), math.nan)
            self.done = torch.zeros(len(brood), dtype=torch.bool)
        waiting = (~self.done).nonzero()[:, 0]
        affordable = waiting[: int(min(len(waiting), max(0, budget.left)))]
        own = affordable[ranks.rank :: ranks.size]
        reason = self._score(brood, cases, budget, own)
        if ranks.size > 1:
            fresh = torch.zeros_like(self.done).index_fill_(0, own, True) & self.done
            scores = ranks.summed(self.scores.movedim(0, -1).where(fresh, 0).contiguous())
            everyones = ranks.summed(fresh.int()).bool()
            self.scores[everyones], self.done = scores.movedim(-1, 0)[everyones], self.done | everyones
            budget.calls += int(everyones.sum() - fresh.sum())
        if not self.done.all():
            raise Halt(reason or ("evaluations" if self.done[affordable].all() else None))
        return self.scores.to(self.scorer.problem.space.device)

    def _score(self, brood: Brood, cases: Cases, budget: Budget, rows: Tensor) -> str | None:
        """Gives the reason to stop, if one came. Every block is bred regardless, since the algorithm keeps them."""
        problem, scores, done, reason = self.scorer.problem, self.scores.numpy(), self.done.numpy(), None
        for block in self.scorer.blocks(len(brood)):
            own = rows[(rows >= block.start) & (rows < block.stop)]
            genomes = as_genomes(brood[block])[own - block.start].to(self.scorer.dtype)
            if reason or not len(own):
                continue
            try:
                if budget.one_by_one:
                    for row, genome in zip(own.tolist(), genomes):
                        budget.spend(1)
                        scores[row], done[row] = problem.score_one(genome), True
                else:
                    budget.spend(len(own))
                    self.scores[own], self.done[own] = problem.score(genomes, cases).cpu(), True
            except Halt as halt:
                reason = halt.args[0]
        return reason
