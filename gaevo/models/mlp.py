"""The multilayer perceptron."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from gaevo.low_rank import LowRank
from gaevo.models.layers import ACTIVATIONS, linear
from gaevo.models.products import affine
from gaevo.settings.kinds import Activation, Count
from gaevo.space import Segment, Space


class MLP:
    """A genome is each layer's weights `[outputs, inputs]` and then its biases, layer after layer."""

    takes_low_rank = True

    def __init__(
        self,
        inputs: int,
        outputs: int,
        device: torch.device,
        *,
        hidden: list[Count],
        activation: Activation,
        output_activation: Activation,
        bias: bool,
    ) -> None:
        segments = []
        for depth, (fan_in, fan_out) in enumerate(pairwise([inputs, *hidden, outputs])):
            segments.append(Segment(f"weight{depth}", (fan_out, fan_in), "weight"))
            if bias:
                segments.append(Segment(f"bias{depth}", (fan_out,), "bias"))
        self.space = Space(segments, device)
        self.width = max([*hidden, outputs])
        self.bias = bias
        self.activations = [activation] * len(hidden) + [output_activation]

    def __call__(self, genomes: Tensor | LowRank, inputs: Tensor) -> Tensor:
        """Outputs `[P, outputs, rows]` for shared `[inputs, rows]`, or each one's own `[P, inputs, rows]`."""
        hidden = inputs  # Rows last: the long axis is the one that vectorises.
        for (weight, bias), activation in zip(self._layers(genomes), self.activations):
            hidden = ACTIVATIONS[activation][1](affine(weight, bias, hidden))
        return hidden

    def module(self, genome: Tensor) -> nn.Sequential:
        """One genome as an ordinary network on the CPU, from `[rows, inputs]` to `[rows, outputs]`."""
        network = nn.Sequential()
        for (weight, bias), activation in zip(self._layers(genome[None]), self.activations):
            network.append(linear(weight[0], None if bias is None else bias[0]))
            if activation != "identity":
                network.append(ACTIVATIONS[activation][0]())
        return network

    def _layers(self, genomes: Tensor | LowRank) -> list[tuple[Any, Any]]:
        views: Sequence[Any] = genomes.views() if isinstance(genomes, LowRank) else self.space.views(genomes)
        return list(zip(views[::2], views[1::2])) if self.bias else [(weight, None) for weight in views]
