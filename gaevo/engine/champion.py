"""The best genome so far, by validation: under noise, the best training score is mostly luck."""

import math

import torch
from torch import Tensor

from gaevo.problems.base import Problem
from gaevo.state import Stateful


class Champion(Stateful):
    remembered = ("genome", "cost", "improved_at")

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
