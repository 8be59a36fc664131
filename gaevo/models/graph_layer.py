"""A network with any wiring as one layer of a champion, and the pass through hidden nodes that a population shares."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gaevo.core.tracing import materialised
from gaevo.models.activations import ACTIVATIONS


def propagate(totals: Tensor, weights: Tensor, activation: Callable[[Tensor], Tensor]) -> tuple[list[Tensor], Tensor]:
    """The value `[..., 1, rows]` of each hidden node, and the outputs' totals `[..., outputs, rows]`.

    `totals` `[..., targets, rows]` are what the hidden nodes and then the outputs get from outside, and `weights`
    `[..., targets, hidden]` are those of the links from the hidden nodes. Each in turn adds its part to all later ones.
    """
    nodes = []
    for node in range(weights.shape[-1]):
        nodes.append(materialised(activation(totals[..., :1, :])))
        totals = torch.addcmul(totals[..., 1:, :], weights[..., node + 1 :, node, None], nodes[-1])
    return nodes, totals


class GraphLayer(nn.Module):
    """NEAT's champion. Its only parameters are its links' `weights`, so training it by gradient keeps its wiring.

    A link's target counts through the hidden nodes and then the outputs. Its source counts through the bias, the
    inputs, the hidden nodes, and then any memory: the hidden nodes, and the tanh of the outputs, a step ago.
    """

    targets: Tensor
    sources: Tensor

    def __init__(
        self, weights: Tensor, targets: Tensor, sources: Tensor, sizes: Tensor, activation_name: Tensor
    ) -> None:
        """`sizes` are the numbers of inputs, hidden nodes, outputs and memories. The name is in bytes."""
        super().__init__()
        self.weights = nn.Parameter(weights.to("cpu", copy=True))
        buffers = {"targets": targets, "sources": sources, "sizes": sizes, "activation_name": activation_name}
        for name, buffer in buffers.items():
            self.register_buffer(name, buffer.cpu())
        self.inputs, self.hidden, self.outputs, self.memory = sizes.tolist()
        self.name = bytes(activation_name.tolist()).decode()
        self.activation = ACTIVATIONS[self.name][0]()

    def matrix(self) -> Tensor:
        """`[targets, sources]`, with 0 where there is no link."""
        zeros = self.weights.new_zeros(self.hidden + self.outputs, 1 + self.inputs + self.hidden + self.memory)
        return zeros.index_put((self.targets, self.sources), self.weights)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.step(inputs)[0]

    def step(self, inputs: Tensor, memory: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The outputs, and the memory for the next step. No memory is the same as zeros."""
        bias, direct, between, delayed = self.matrix().split([1, self.inputs, self.hidden, self.memory], 1)
        totals = F.linear(inputs, direct, bias[:, 0])
        totals = totals if memory is None else totals + F.linear(memory, delayed)
        nodes, outputs = propagate(totals[..., None], between, self.activation)
        return outputs[..., 0], torch.cat([*nodes, outputs.tanh()], -2)[..., 0]

    def extra_repr(self) -> str:
        sizes = f"inputs={self.inputs}, hidden={self.hidden}, outputs={self.outputs}, links={len(self.weights)}"
        return f"{sizes}, memory={self.memory}" if self.memory else sizes
