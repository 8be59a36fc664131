"""The best genome so far, by validation: under noise, the best training score is mostly luck."""

import math
from typing import ClassVar

import torch
from torch import Tensor

from gaevo.operators.pareto import survivors
from gaevo.problems.base import Problem
from gaevo.state import Stateful


class Champion(Stateful):
    remembered: ClassVar[tuple[str, ...]] = ("genome", "cost", "improved_at")

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.genome = torch.empty(0, device=problem.space.device)
        self.cost = math.inf
        self.improved_at = 0

    @property
    def score(self) -> float | None:
        """Its validation objective, in the problem's own units, once there is a champion."""
        return self.problem.objective.flip(self.cost) if self.cost < math.inf else None

    def challenge(self, candidates: Tensor, generation: int) -> None:
        costs = self.problem.objective.cost(self.problem.validate(candidates))
        # A broken network can still have a finite accuracy.
        best, index = costs.masked_fill(~candidates.isfinite().all(1), math.inf).min(0)
        cost = best.item()
        if cost < self.cost:
            self.improved_at = generation
        if cost <= self.cost and cost < math.inf:  # On a tie the newcomer has trained for longer.
            self.genome, self.cost = candidates[index].clone(), cost


class Front(Champion):
    """With several objectives: up to `size` members that none dominates, from the best in the first objective.

    That one is the champion. Where there are more, the most crowded go.
    """

    remembered = (*Champion.remembered, "members", "costs")

    def __init__(self, problem: Problem, size: int) -> None:
        super().__init__(problem)
        self.size, self.members, self.costs = size, self.genome, self.genome

    @property
    def scores(self) -> Tensor:
        """The members' validation objectives `[members, objectives]`."""
        measures = self.problem.objective, *self.problem.others
        return torch.stack([measure.flip(column) for measure, column in zip(measures, self.costs.T)], 1)

    def challenge(self, candidates: Tensor, generation: int) -> None:
        if not len(candidates):
            return
        costs = self.problem.costs(self.problem.validate(candidates), self.problem.objective)
        costs = torch.cat([self.costs, costs.masked_fill(~candidates.isfinite().all(1, keepdim=True), math.inf)])
        kept, ranks = survivors(costs, self.size)
        if len(kept := kept[ranks == 0]):
            kept = kept[costs[kept, 0].argsort(stable=True)]
            self.improved_at = generation if (kept >= len(self.members)).any() else self.improved_at
            self.members, self.costs = torch.cat([self.members, candidates])[kept], costs[kept]
            self.genome, self.cost = self.members[0].clone(), self.costs[0, 0].item()
