"""The best individual that the search has scored."""

import math

import torch
from torch import Tensor

from gaevo.core.low_rank import as_genomes
from gaevo.core.offspring import Offspring
from gaevo.core.space import Space
from gaevo.core.state import Stateful


class Record(Stateful):
    """The first genome to have the lowest cost. It is kept on the device, with no trip to the host."""

    remembered = optional = ("genome", "cost")

    def __init__(self, space: Space, dtype: torch.dtype) -> None:
        self.genome = torch.empty(0, space.size, device=space.device)
        self.cost = torch.full((), math.inf, dtype=dtype, device=space.device)

    @property
    def genomes(self) -> Tensor:
        """`[1, genes]`, or `[0, genes]` until some cost is finite."""
        return self.genome if self.cost < math.inf else self.genome[:0]

    def offer(self, offspring: Offspring, costs: Tensor) -> None:
        if costs.is_cpu and costs.numpy().min() >= self.cost.item():  # There it costs nothing to look.
            return
        cost, index = costs.min(0)
        genome = as_genomes(offspring.take(index[None]))
        genome = genome.where(cost < self.cost, self.genome) if len(self.genome) else genome
        self.genome, self.cost = genome, cost.minimum(self.cost)
