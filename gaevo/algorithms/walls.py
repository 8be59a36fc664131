"""Keeps genes of ordinary size, and off their bounds, where the score does not care about them.

A step along the difference of two parents doubles a gene's variance, and only selection brings that down again. A gene
that the score ignores would reach 1e38 in a few hundred generations, or with bounds would come to rest on them.
"""

import math

import torch
from torch import Tensor

from gaevo.core.offspring import Offspring
from gaevo.core.space import Space
from gaevo.core.state import Stateful

ORDINARY = {"weight": 10.0, "bias": 10.0, "gene": 30.0}  # An unbounded gene may always be this large.
HEADROOM = 3.0  # And this many times as large as it is in the first population, or in every one of the leaders.
LEADERS = 8
MOVE_EVERY = 4  # Generations.
MARGIN = 0.02  # Of a bounded gene's range. Steps that end this close to a bound land on it, as an optimum may.

# A score that is noisy or has never improved may only show its slope further out, so for a while the walls stand back.
SURVEY = range(20, 60)
SURVEY_WIDTH = 20.0


class Walls(Stateful):
    """Children bounce off them. An unbounded gene's walls move out as the leaders do."""

    remembered = optional = ("ordinary", "high", "first", "best")

    def __init__(self, space: Space) -> None:
        self.space = space
        start, width = space.span([-math.inf, math.inf])
        margin = MARGIN * width * ~space.per_gene([segment.kind == "integer" for segment in space.segments])
        self.lowest = (start - margin).where(space.is_bounded, -math.inf)
        self.high = (start + width + margin).where(space.is_bounded, math.inf)
        self.ordinary = start[:0]  # Unknown until there is a population.
        self.first = self.best = start.new_full((), math.inf)  # The lowest cost in that population, and since.

    def enclose(self, genomes: Tensor, costs: Tensor) -> None:
        """Take the size of these `genomes`, a fresh population, as ordinary."""
        least = self.space.per_gene([ORDINARY[segment.role] for segment in self.space.segments])
        self.ordinary = least.maximum(HEADROOM * genomes.amax(0).maximum(-genomes.amin(0)))
        self.high = self.high.where(self.space.is_bounded, self.ordinary)
        self.first = self.best = costs.min()

    def follow(self, genomes: Tensor, costs: Tensor, generation: int, noisy: bool) -> None:
        if not len(self.ordinary):
            self.enclose(genomes, costs)
        if generation % MOVE_EVERY or self.space.all_bounded:
            return
        leaders = genomes.index_select(0, costs.topk(min(LEADERS, len(costs)), largest=False).indices)
        sizes, best = leaders.abs_().amin(0), costs.min()
        wanted = self.ordinary.add(sizes, alpha=HEADROOM)
        # Among ties the leaders are anyone, and following them would let a network's weights grow without end.
        moves, self.best = best < self.best, best.minimum(self.best)
        if not self.space.is_network:
            # Beside genes that have gone far, one that was left behind would hardly count, so it is given room too.
            wanted = wanted.maximum(sizes.where(~self.space.is_bounded, 0).mean())
            is_blind = (self.best >= self.first) | noisy
            moves = moves | is_blind | (generation == SURVEY.stop)
            if generation in SURVEY:
                wanted = wanted.maximum(torch.where(is_blind, SURVEY_WIDTH * self.ordinary, self.high))
        self.high = wanted.where(moves & ~self.space.is_bounded, self.high)

    def reflect(self, offspring: Offspring) -> Offspring:
        high = self.high
        low = self.lowest.where(self.space.is_bounded, -high) if self.space.bounded else -high

        def bounce(genes: Tensor) -> Tensor:
            return genes.lerp_(torch.clamp(genes, low, high), 2).clamp_(low, high)

        return Offspring(bounce, offspring)
