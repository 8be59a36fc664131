"""Scores that are not finite: counting them, and looking elsewhere when a generation has no other."""

import math

import torch
from torch import Tensor

from gaevo.algorithms.base import Algorithm
from gaevo.core.offspring import Offspring
from gaevo.core.state import Stateful
from gaevo.engine.record import Record
from gaevo.engine.streams import Streams
from gaevo.operators.initialisation import around
from gaevo.problems.base import Problem

MOST_IN_A_ROW = 100  # Generations with no finite score, before the run gives up.
RETURN_AFTER = 10  # Of those, before the search goes back to the best place that it knows.


class Failures(Stateful):
    remembered = optional = ("latest", "in_a_row", "infinite")

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.latest = self.in_a_row = self._zero = torch.zeros((), dtype=torch.int64, device=problem.space.device)
        """How many failed in the last generation, and how many generations running have had nothing else."""
        self.infinite = Record(problem.space, torch.float32)
        """The first genome whose score was a favourable infinity, which may be an overflow or a perfect 1/0."""

    def count(self, offspring: Offspring, scores: Tensor, costs: Tensor) -> bool:
        """Whether any of this generation may have failed."""
        if costs.is_cpu and costs.numpy().max() < math.inf:  # There it costs nothing to look.
            self.latest = self.in_a_row = self._zero
            return False
        self.look_for_infinity(offspring, scores)
        self.latest = costs.isposinf().sum()
        self.in_a_row = (self.in_a_row + 1) * (self.latest == len(costs))
        return True

    def look_for_infinity(self, offspring: Offspring, scores: Tensor) -> None:
        self.infinite.offer(offspring, torch.where(self.problem.is_favourable_infinity(scores), 0, math.inf))


def look_elsewhere(algorithm: Algorithm, in_a_row: int, best: Tensor, streams: Streams) -> None:
    """After `in_a_row` generations with no finite score. `best` is `[1, genes]`, or has no rows if none is known."""
    space, generator = algorithm.space, streams.breeding
    never_scored = not len(best) and in_a_row == algorithm.generation
    if not in_a_row or (in_a_row % RETURN_AFTER and not never_scored):
        return

    def draw(count: int) -> Tensor:
        if len(best):
            return around(best, count, space, generator)
        # Nothing says how far away the finite scores are, so the distance goes round from near to far.
        points = space.initialise(count) / space.units
        return space.fold(
            points.add_(torch.empty_like(points).normal_(0, 2 ** (in_a_row % 10 - 3), generator=generator))
        )

    streams.begin(-algorithm.generation)
    algorithm.relocate(draw)
