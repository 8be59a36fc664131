"""The search space of networks whose wiring evolves."""

import math
from functools import cached_property

import torch
from torch import Tensor

from gaevo.core.devices import require_memory
from gaevo.core.draws import Draws
from gaevo.core.space import Segment, Space
from gaevo.core.tracing import is_transformed

IDS = range(2**12, 2**24)  # Of hidden nodes. Each is exact in float32, and no stray number is taken for one.


class Wiring(Space):
    """A genome is the id of each hidden node, or 0 for a free place, and then a matrix of weights, with 0 for no link.

    The rows are the links' targets: the hidden nodes, and then the outputs. The columns are their sources: the bias,
    the inputs, the hidden nodes, and in a recurrent network every target as it was a step ago. The hidden nodes are in
    an order in which each feeds only later ones, and the free places come last.
    """

    def __init__(
        self, inputs: int, outputs: int, nodes: int, is_recurrent: bool, has_bias: bool, device: torch.device
    ) -> None:
        self.inputs, self.outputs, self.nodes, self.has_bias = inputs, outputs, nodes, has_bias
        self.memory = nodes + outputs if is_recurrent else 0
        self.first_hidden, self.first_delayed = 1 + inputs, 1 + inputs + nodes
        self.shape = nodes + outputs, self.first_delayed + self.memory
        require_memory(12 * math.prod(self.shape), device, f"room for {nodes:,} hidden nodes", "Lower algorithm.nodes.")
        super().__init__([Segment("ids", (nodes,), "node"), Segment("links", self.shape, "weight")], device)
        self.suggest = self._minimal

    def hidden(self, genomes: Tensor) -> Tensor:
        """`[P]`: how many hidden nodes each has."""
        return genomes[:, : self.nodes].sign().sum(1).long()

    def most_hidden(self, genomes: Tensor) -> int:
        """No later place need be worked out. Compiled code cannot look, and takes them all."""
        return self.nodes if is_transformed() else int(genomes[:, : self.nodes].amax(0).count_nonzero())

    def sizes_of(self, genome: Tensor) -> dict[str, int]:
        ids, weights = self.views(genome[None])
        return {"hidden": int(ids.count_nonzero()), "links": int(weights.count_nonzero())}

    def places(self, hidden: int) -> tuple[Tensor, Tensor]:
        """The rows and columns that a network with that many `hidden` nodes uses."""
        rows, columns = (torch.arange(size, device=self.device) for size in self.shape)
        rows = torch.cat([rows[:hidden], rows[self.nodes :]])
        delayed = [self.first_delayed + rows] if self.memory else []
        return rows, torch.cat([columns[: self.first_hidden + hidden], *delayed])

    def is_allowed(self, hidden: Tensor, targets: Tensor, sources: Tensor) -> Tensor:
        """Whether a network with that many `hidden` nodes may have such a link. The three broadcast."""

        def exists(node: Tensor) -> Tensor:
            return (node < hidden) | (node >= self.nodes)

        node = sources - self.first_hidden
        is_earlier = (node < hidden) & (node < targets) & ((sources > 0) | self.has_bias)
        return exists(targets) & is_earlier.where(sources < self.first_delayed, exists(sources - self.first_delayed))

    def repair(self, genomes: Tensor) -> Tensor:
        """Remove whatever is no node, and any link that is not allowed, in place."""
        ids, weights = self.views(genomes)
        ids.round_().masked_fill_(((ids >= IDS.start) & (ids < IDS.stop)).cumprod(1) == 0, 0)
        targets, sources = (torch.arange(size, device=self.device) for size in self.shape)
        weights.masked_fill_(~self.is_allowed(self.hidden(genomes)[:, None, None], targets[:, None], sources), 0)
        return genomes

    def free_genes(self, genomes: Tensor) -> Tensor:
        return (genomes != 0) & self._is_weight

    @cached_property
    def _is_weight(self) -> Tensor:
        return self.per_gene([False, True])

    def _minimal(self, count: int, draws: Draws) -> Tensor:
        """Every input and the bias are linked to every output, and there is nothing else."""
        genomes = torch.zeros(count, self.size, device=self.device)
        weights = draws.normal(count, self.outputs, self.first_hidden) * self.output_gain * self.inputs**-0.5
        self.views(genomes)[1][:, self.nodes :, : self.first_hidden] = weights
        return self.repair(genomes)
