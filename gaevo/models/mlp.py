"""The multilayer perceptron."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import Any, Literal, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gaevo.core.devices import LANES
from gaevo.core.low_rank import LowRank, views_of
from gaevo.core.space import Segment, Space
from gaevo.core.tracing import is_compiling, materialised
from gaevo.models.activations import ACTIVATIONS
from gaevo.models.base import Model
from gaevo.models.layers import linear, standard_name
from gaevo.models.products import affine, unit_by_unit
from gaevo.settings.kinds import Activation, Count

FUSED, FUSED_LAYERS = 128, 3  # Weights and layers in one loop. More take long to compile, and run no faster.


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
        self.layers, self.space, self.form = layers, Space(segments, device), tuple(layers)
        self.width = max(layer.outputs for layer in layers)
        self.sizes = layers[0].inputs, layers[-1].outputs
        weights = [layer.inputs * layer.outputs for layer in layers]
        self.first_fused = next(n for n in count(max(0, len(layers) - FUSED_LAYERS)) if sum(weights[n:]) <= FUSED)

    def __call__(self, genomes: Tensor | LowRank, inputs: Tensor) -> Tensor:
        if is_compiling() and isinstance(genomes, Tensor):
            return self._for_the_compiler(genomes, inputs)
        return _forward(self.unpack(genomes), inputs).float()

    def _for_the_compiler(self, genomes: Tensor, inputs: Tensor) -> Tensor:
        """The same on whole vectors of rows, with the last layers as one loop where they are small."""
        rows, layers = inputs.shape[-1], list(self.unpack(genomes))
        is_padded = genomes.is_cpu and rows > 4 and rows % LANES > 0  # A vector that is partly full is slow.
        hidden = materialised(F.pad(inputs, (0, -rows % LANES))) if is_padded else inputs
        hidden = materialised(_forward(layers[: self.first_fused], hidden)) if self.first_fused else hidden
        if self.first_fused < len(layers):
            units: Sequence[Tensor] = hidden.unbind(-2)
            for weight, bias, activation in layers[self.first_fused :]:
                units = [ACTIVATIONS[activation][1](total) for total in unit_by_unit(weight, bias, units)]
            hidden = torch.stack(tuple(units), 1)
        return materialised(hidden.float())[:, :, :rows] if is_padded else hidden.float()

    def module(self, genome: Tensor) -> nn.Sequential:
        network = nn.Sequential()
        for weight, bias, activation in self.unpack(genome[None]):
            network.append(linear(weight[0], None if bias is None else bias[0]))
            if activation != "identity":
                network.append(ACTIVATIONS[activation][0]())
        return network

    def unpack(self, genomes: Tensor | LowRank) -> Iterator[tuple[Any, Any, str]]:
        """Each layer's weights, biases and activation."""
        views: Iterator[Any] = iter(views_of(genomes, self.space))
        for layer in self.layers:
            yield next(views), next(views) if layer.bias else None, layer.activation


def _forward(layers: Iterable[tuple[Any, Any, str]], hidden: Tensor) -> Tensor:
    for weight, bias, activation in layers:
        hidden = ACTIVATIONS[activation][1](affine(weight, bias, hidden))
    return hidden


def perceptron(
    inputs: int,
    outputs: int,
    device: torch.device,
    *,
    hidden: list[Count] | Literal["auto"],
    activation: Activation,
    output_activation: Activation,
    bias: bool,
) -> MLP:
    assert not isinstance(hidden, str)  # The problem has chosen by now.
    sizes, activations = [inputs, *hidden, outputs], [activation] * len(hidden) + [output_activation]
    return MLP([Layer(n, m, bias, name) for n, m, name in zip(sizes, sizes[1:], activations)], device)


def as_perceptron(network: nn.Module, space: Space) -> MLP | None:
    """The same network on the fast path, if it is linear layers and usual activations, all of them evolving."""
    if type(network) is not nn.Sequential or any(m._forward_hooks or m._forward_pre_hooks for m in network.modules()):
        return None
    layers: list[Layer] = []
    for child in network:
        name = standard_name(child)
        if type(child) is nn.Linear:
            layers.append(Layer(child.in_features, child.out_features, child.bias is not None, "identity"))
        elif name in ACTIVATIONS and layers and layers[-1].activation == "identity":
            layers[-1] = layers[-1]._replace(activation=name)
        elif type(child) is not nn.Dropout and not (name == "flatten" and not layers):
            return None
    same = MLP(layers, space.device) if layers else None
    return same if same and same.space.sizes == space.sizes else None
