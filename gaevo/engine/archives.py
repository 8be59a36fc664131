"""What validation has found. Under noise, the best training score is mostly luck."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar

import torch
from torch import Tensor

from gaevo.core.constraints import feasible_only, is_infeasible
from gaevo.core.evaluation import costs_of, flipped
from gaevo.core.state import Stateful
from gaevo.operators.pareto import survivors
from gaevo.problems.base import Problem


class Archive(Stateful, ABC):
    """`members` and their validation `costs`. The first is the champion.

    A member is a genome, followed by any weights that scoring trained for it, or by what `Problem.as_members` adds.
    """

    remembered: ClassVar[tuple[str, ...]] = ("members", "costs", "improved_at", "witnesses", "witness_costs")

    def __init__(self, problem: Problem, keeps_witnesses: bool) -> None:
        self.problem, self.keeps_witnesses, self.improved_at = problem, keeps_witnesses, 0
        self.costs = self.witness_costs = torch.empty(0)
        """On the CPU, where reading them waits for no GPU."""
        self.members = self.witnesses = torch.empty(0, device=problem.space.device)
        """The witnesses were validated together with the champion. Only the same batch is sure to score the same
        again, and that shows whether the user's code has changed."""

    @property
    def cost(self) -> float:
        """The champion's, in the first objective."""
        return self.costs.flatten().tolist()[0] if len(self.costs) else math.inf

    @property
    def score(self) -> float | None:
        """The champion's score in the problem's own units; NaN if it is infeasible, and None if there is none."""
        if is_infeasible(cost := self.cost):
            return math.nan
        return self.problem.objective.flip(cost) if cost < math.inf else None

    @property
    def scores(self) -> Tensor:
        return flipped(feasible_only(self.costs, math.nan), self.problem.objectives)

    def challenge(self, candidates: Tensor, generation: int) -> Tensor:
        """Validate the candidates, and give their costs."""
        costs = costs_of(self.problem.validate(candidates), self.problem.objectives)
        self.admit(candidates, costs, generation)
        return costs

    def admit(self, candidates: Tensor, costs: Tensor, generation: int) -> None:
        # A broken network can still have a finite accuracy.
        is_whole = candidates.amin(1).isfinite() & candidates.amax(1).isfinite()
        costs, is_broken = costs.cpu(), ~is_whole.cpu().view(-1, *[1] * (costs.dim() - 1))
        everyones, old = torch.cat([self.costs, costs.masked_fill(is_broken, math.inf)]), len(self.members)
        kept, has_improved = self._select(everyones, generation)
        if not kept or kept == list(range(old)):
            return
        is_taken_whole = self.problem.space.is_large and len(candidates) == 1 and kept == [old]
        if self.keeps_witnesses and (new := kept[0] - old) >= 0:
            rows = slice(new, new + 1) if self.problem.validates_singly else slice(None)
            self.witnesses = candidates if is_taken_whole else candidates[rows].clone()
            self.witness_costs = costs[rows].clone()
        members = [self.members[n] if n < old else candidates[n - old] for n in kept]
        self.members = candidates if is_taken_whole else torch.stack(members)
        self.costs, self.improved_at = everyones[kept], generation if has_improved else self.improved_at

    def forget(self) -> Tensor:
        """Become empty, and give the members that were kept."""
        members = self.members
        self.members = self.witnesses = members.new_empty(0)
        self.costs = self.witness_costs = torch.empty(0)
        return members

    @abstractmethod
    def _select(self, costs: Tensor, generation: int) -> tuple[list[int], bool]:
        """Which to keep, from the `costs` of the members and then the candidates, and whether that is progress."""


class Best(Archive):
    """The champion alone."""

    remembered = (*Archive.remembered, "chosen_at")
    chosen_at = 0

    def __init__(self, problem: Problem, keeps_witnesses: bool, has_start: bool) -> None:
        """With a start there is no handicap, since it could leave a champion that validates worse than the start."""
        super().__init__(problem, keeps_witnesses)
        self.has_start = has_start

    def _select(self, costs: Tensor, generation: int) -> tuple[list[int], bool]:
        old, before = len(self.members), self.cost
        cost, index = (x.item() for x in costs[old:].min(0))
        allowance = 0.0 if self.has_start else self.problem.handicap(self.chosen_at) - self.problem.handicap(generation)
        # A network that ties has trained for longer, but other genes have only drifted. The start must be beaten.
        wins_tie = cost == before < math.inf and self.improved_at > 0 and self.problem.space.is_network
        if not (cost < before + allowance or wins_tie):
            return [], False
        self.chosen_at = generation
        return [old + int(index)], cost < before


class Front(Archive):
    """Up to `size` members that none dominates, from the best in the first objective. The most crowded go first."""

    def __init__(self, problem: Problem, keeps_witnesses: bool, size: int) -> None:
        super().__init__(problem, keeps_witnesses)
        self.size = size

    def _select(self, costs: Tensor, generation: int) -> tuple[list[int], bool]:
        kept, ranks = survivors(costs, self.size)
        kept = kept[ranks == 0]
        return kept[costs[kept, 0].argsort(stable=True)].tolist(), bool((kept >= len(self.members)).any())
