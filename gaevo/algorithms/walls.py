"""Keeps genes of ordinary size, and off their bounds, where the score does not care about them.

A step along the difference of two parents doubles a gene's variance, and only selection brings that down again. A gene
that the score ignores would reach 1e38 in a few hundred generations, or with bounds would come to rest on them.
"""

import math

import torch
from torch import Tensor

from gaevo.operators.brood import Brood
from gaevo.space import Space
from gaevo.state import Stateful

ORDINARY = {"weight": 10.0, "bias": 10.0, "gene": 30.0}  # An unbounded gene may always be this large.
HEADROOM = 3.0  # And this many times as large as it is in the first population, or in every one of the leaders.
LEADERS = 8
MOVE_EVERY = 4  # Generations.
MARGIN = 0.02  # Of a bounded gene's range. Steps that end this close to a bound land on it, as an optimum may.


class Walls(Stateful):
    """Children bounce off them. An unbounded gene's walls move out as the leaders do, while the score improves."""

    remembered = optional = ("ordinary", "high", "best")

    def __init__(self, space: Space) -> None:
        self.space = space
        start, width = space.span([-math.inf, math.inf])
        margin = MARGIN * width * ~space.per_gene([segment.kind == "integer" for segment in space.segments])
        self.lowest = (start - margin).where(self.space.is_bounded, -math.inf)
        self.high = (start + width + margin).where(self.space.is_bounded, math.inf)
        self.ordinary = start[:0]  # Unknown until there is a population.
        self.best = start.new_full((), math.inf)  # The lowest cost since then.

    def enclose(self, genomes: Tensor) -> None:
        """Take the size of these `genomes`, a fresh population, as ordinary."""
        least = self.space.per_gene([ORDINARY[segment.role] for segment in self.space.segments])
        self.ordinary = least.maximum(HEADROOM * genomes.amax(0).maximum(-genomes.amin(0)))
        self.best = torch.full_like(self.best, math.inf)
        self.high = self.high.where(self.space.is_bounded, self.ordinary)

    def follow(self, genomes: Tensor, costs: Tensor, generation: int) -> None:
        if not len(self.ordinary):
            self.enclose(genomes)
        if generation % MOVE_EVERY:
            return
        best = costs.min()
        improved = best < self.best
        if costs.is_cpu and not improved:  # There it costs nothing to look.
            return
        leaders = genomes.index_select(0, costs.topk(min(LEADERS, len(costs)), largest=False).indices)
        wanted = self.ordinary.add(leaders.abs_().amin(0), alpha=HEADROOM)
        self.high, self.best = wanted.where(improved & ~self.space.is_bounded, self.high), best.minimum(self.best)

    def reflect(self, brood: Brood) -> Brood:
        high = self.high
        low = self.lowest.where(self.space.is_bounded, -high) if self.space.bounded else -high

        def bounce(genes: Tensor) -> Tensor:
            return genes.lerp_(torch.clamp(genes, low, high), 2).clamp_(low, high)

        return Brood(bounce, brood)
