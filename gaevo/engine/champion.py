"""The best genome so far, by validation: under noise, the best training score is mostly luck."""

import math
from typing import ClassVar

import torch
from torch import Tensor

from gaevo.core.state import Stateful
from gaevo.operators.pareto import survivors
from gaevo.problems.base import Problem


class Champion(Stateful):
    remembered: ClassVar[tuple[str, ...]] = ("genome", "cost", "improved_at", "witnesses", "witness_costs")
    optional = ("witnesses", "witness_costs")

    def __init__(self, problem: Problem, keeps_witnesses: bool) -> None:
        self.problem, self.keeps_witnesses = problem, keeps_witnesses
        self.genome = torch.empty(0, device=problem.space.device)
        self.cost = math.inf
        self.improved_at = 0
        self.witnesses = self.witness_costs = self.genome
        """The genomes that were validated together with the champion, and their costs. Only the same batch is sure
        to score the same again, and that shows whether the user's code has changed."""

    @property
    def score(self) -> float | None:
        """Its validation objective, in the problem's own units, once there is a champion."""
        return self.problem.objective.flip(self.cost) if self.cost < math.inf else None

    def challenge(self, candidates: Tensor, generation: int) -> Tensor:
        """Validate the candidates, and give their costs."""
        costs = self.problem.costs(self.problem.validate(candidates), self.problem.objective)
        self.admit(candidates, costs, generation)
        return costs

    def admit(self, candidates: Tensor, costs: Tensor, generation: int) -> None:
        # A broken network can still have a finite accuracy.
        best, index = costs.masked_fill(~candidates.isfinite().all(1), math.inf).min(0)
        cost = best.item()
        # A network that ties has trained for longer, but other genes have only drifted. The start must be beaten.
        wins_tie = self.improved_at > 0 and self.problem.space.is_network
        if cost < self.cost or (cost == self.cost < math.inf and wins_tie):
            self.improved_at = generation if cost < self.cost else self.improved_at
            self.genome, self.cost = candidates[index].clone(), cost
            self._keep_witnesses(candidates, costs, int(index))

    def forget(self) -> Tensor:
        """Become empty, and give the genomes that were kept."""
        kept = self.genome[None] if len(self.genome) else self.genome
        self.genome = self.witnesses = self.witness_costs = self.genome.new_empty(0)
        self.cost = math.inf
        return kept

    def _keep_witnesses(self, candidates: Tensor, costs: Tensor, index: int) -> None:
        if self.keeps_witnesses:
            rows = slice(index, index + 1) if self.problem.validates_singly else slice(None)
            self.witnesses, self.witness_costs = candidates[rows].clone(), costs[rows].clone()


class Front(Champion):
    """With several objectives: up to `size` members that none dominates, from the best in the first objective.

    That one is the champion. Where there are more, the most crowded go.
    """

    remembered = (*Champion.remembered, "members", "costs")

    def __init__(self, problem: Problem, keeps_witnesses: bool, size: int) -> None:
        super().__init__(problem, keeps_witnesses)
        self.size, self.members, self.costs = size, self.genome, self.genome

    @property
    def scores(self) -> Tensor:
        """The members' validation objectives `[members, objectives]`."""
        return self.problem.scores_of(self.costs)

    def admit(self, candidates: Tensor, costs: Tensor, generation: int) -> None:
        everyones = torch.cat([self.costs, costs.masked_fill(~candidates.isfinite().all(1, keepdim=True), math.inf)])
        kept, ranks = survivors(everyones, self.size)
        if len(kept := kept[ranks == 0]):
            kept = kept[everyones[kept, 0].argsort(stable=True)]
            self.improved_at = generation if (kept >= len(self.members)).any() else self.improved_at
            if kept[0] >= len(self.members):
                self._keep_witnesses(candidates, costs, int(kept[0]) - len(self.members))
            self.members, self.costs = torch.cat([self.members, candidates])[kept], everyones[kept]
            self.genome, self.cost = self.members[0].clone(), self.costs[0, 0].item()

    def forget(self) -> Tensor:
        super().forget()
        kept, self.members, self.costs = self.members, self.genome, self.genome
        return kept
