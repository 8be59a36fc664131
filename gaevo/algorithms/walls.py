"""Keeps genes of ordinary size, and off their bounds, where the score does not care about them.

A step along the difference of two parents doubles a gene's variance, and only selection brings that down again. A gene
that the score ignores would reach 1e38 in a few hundred generations, or with bounds would come to rest on them.
"""

import torch
from torch import Tensor

from gaevo.algorithms.base import State
from gaevo.core.offspring import Offspring
from gaevo.core.space import Space

ORDINARY = {"weight": 10.0, "bias": 10.0, "gene": 30.0}  # An unbounded gene may always be this large.
HEADROOM = 3.0  # And this many times as large as it is in the first population, or in every one of the leaders.
LEADERS = 8
MOVE_EVERY = 4  # Generations.
MARGIN = 0.02  # Of a bounded gene's range. Steps that end this close to a bound land on it, as an optimum may.

# A score that is noisy or has never improved may only show its slope further out, so for a while the walls stand back.
SURVEY = range(20, 60)
SURVEY_WIDTH = 20.0


class Walls:
    """Children bounce off them. An unbounded gene's walls move out as the leaders do.

    In the state, `walls.high` is where they stand, and `walls.ordinary` where they stood at first. `walls.first` is
    the lowest cost in the first population, and `walls.best` the lowest since.
    """

    def __init__(self, space: Space) -> None:
        self.space = space
        start, width = space.span([0.0, 1.0])  # Only those of bounded genes are used.
        margin = MARGIN * width * space.per_gene([segment.kind == "real" for segment in space.segments])
        self.lowest, self.highest = start - margin, start + width + margin

    def follow(self, state: State, genomes: Tensor, costs: Tensor, noisy: bool) -> State:
        """The walls' part of the next state."""
        space, finished = self.space, state["generation"] - 1
        if "walls.high" not in state:
            return self._enclosing(genomes, costs)
        walls = {name: value for name, value in state.items() if name.startswith("walls.")}
        is_due = finished % MOVE_EVERY == 0  # A bool, or in a compiled loop a tensor.
        if is_due is False or space.all_bounded:
            return walls
        ordinary, high, before = walls["walls.ordinary"], walls["walls.high"], walls["walls.best"]
        lowest, leaders = costs.topk(min(LEADERS, len(costs)), largest=False)
        sizes = genomes.index_select(0, leaders).abs_().amin(0)
        wanted = ordinary.add(sizes, alpha=HEADROOM)
        # Among ties the leaders are anyone, and following them would let a network's weights grow without end.
        moves = (lowest[0] < before) & is_due
        best = lowest[0].where(moves, before)
        if not space.is_network:
            # Beside genes that have gone far, one that was left behind would hardly count, so it is given room too.
            wanted = wanted.maximum(sizes.where(~space.is_bounded, 0).mean())
            is_blind = (best >= walls["walls.first"]) | noisy
            moves = (moves | is_blind | (finished == SURVEY.stop)) & is_due
            if (is_survey := (finished >= SURVEY.start) & (finished < SURVEY.stop)) is not False:
                wanted = wanted.maximum(torch.where(is_blind, SURVEY_WIDTH * ordinary, high) * is_survey)
        return walls | {"walls.high": wanted.where(moves & ~space.is_bounded, high), "walls.best": best}

    def reflect(self, state: State, children: Offspring) -> Offspring:
        if (high := state.get("walls.high")) is None:
            return children
        low = self.lowest.where(self.space.is_bounded, -high) if self.space.bounded else -high
        return Offspring(lambda genes: genes.lerp_(torch.clamp(genes, low, high), 2).clamp_(low, high), children)

    def _enclosing(self, genomes: Tensor, costs: Tensor) -> State:
        """Take the size of these `genomes`, a fresh population, as ordinary."""
        least = self.space.per_gene([ORDINARY[segment.role] for segment in self.space.segments])
        ordinary = least.maximum(HEADROOM * genomes.amax(0).maximum(-genomes.amin(0)))
        high = self.highest.where(self.space.is_bounded, ordinary)
        return {"walls.ordinary": ordinary, "walls.high": high, "walls.first": costs.min(), "walls.best": costs.min()}
