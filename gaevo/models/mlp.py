"""The multilayer perceptron."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gaevo.core.low_rank import LowRank
from gaevo.core.space import Segment, Space
from gaevo.core.tracing import is_compiling, materialised
from gaevo.models.base import Model
from gaevo.models.layers import ACTIVATIONS, linear
from gaevo.models.products import FUSED, LANES, affine, unit_by_unit
from gaevo.settings.kinds import Activation, Count


class Layer(NamedTuple):
    inputs: int
    outputs: int
    bias: bool
    activation: str


class MLP(Model):
    """A genome is each layer's weights `[outputs, inputs]` and then its biases, layer after layer."""

    takes_low_rank = True

    def __init__(self, layers: Sequence[Layer], device: torch.device) -> None:
        segments = []
        for depth, layer in enumerate(layers):
            segments.append(Segment(f"weight{depth}", (layer.outputs, layer.inputs), "weight"))
            if layer.bias:
                segments.append(Segment(f"bias{depth}", (layer.outputs,), "bias"))
        self.layers, self.space = layers, Space(segments, device)
        self.width = max(layer.outputs for layer in layers)
        self.sizes = layers[0].inputs, layers[-1].outputs
        self.fuses = self.space.size <= FUSED and len(layers) <= 3

    def __call__(self, genomes: Tensor | LowRank, inputs: Tensor) -> Tensor:
        if self.fuses and isinstance(genomes, Tensor) and is_compiling():
            rows = inputs.shape[-1]  # Where there are enough to fill most of a vector, they are padded to fill it.
            padded = materialised(F.pad(inputs, (0, -rows % LANES))) if rows > LANES // 2 and rows % LANES else inputs
            units: Sequence[Tensor] = padded.unbind(-2)
            for weight, bias, activation in self.unpack(genomes):
                units = [ACTIVATIONS[activation][1](total) for total in unit_by_unit(weight, bias, units)]
            outputs = torch.stack(tuple(units), 1).float()
            return outputs if padded is inputs else materialised(outputs)[:, :, :rows]
        hidden = inputs
        for weight, bias, activation in self.unpack(genomes):
            hidden = ACTIVATIONS[activation][1](affine(weight, bias, hidden))
        return hidden.float()

    def module(self, genome: Tensor) -> nn.Sequential:
        network = nn.Sequential()
        for weight, bias, activation in self.unpack(genome[None]):
            network.append(linear(weight[0], None if bias is None else bias[0]))
            if activation != "identity":
                network.append(ACTIVATIONS[activation][0]())
        return network

    def unpack(self, genomes: Tensor | LowRank) -> Iterator[tuple[Any, Any, str]]:
        """Each layer's weights, biases and activation."""
        views: Iterator[Any] = iter(genomes.views() if isinstance(genomes, LowRank) else self.space.views(genomes))
        for layer in self.layers:
            yield next(views), next(views) if layer.bias else None, layer.activation


def perceptron(
    inputs: int,
    outputs: int,
    device: torch.device,
    *,
    hidden: list[Count],
    activation: Activation,
    output_activation: Activation,
    bias: bool,
) -> MLP:
    sizes, activations = [inputs, *hidden, outputs], [activation] * len(hidden) + [output_activation]
    return MLP([Layer(n, m, bias, name) for n, m, name in zip(sizes, sizes[1:], activations)], device)
