"""A network with a memory (Elman, 1990): its first hidden layer also sees what that layer held a step ago."""

from typing import Any

import torch
from torch import Tensor, nn

from gaevo.core.errors import GaevoError
from gaevo.models.activations import ACTIVATIONS
from gaevo.models.base import Model
from gaevo.models.graph_layer import GraphLayer
from gaevo.models.mlp import MLP, perceptron
from gaevo.models.products import affine
from gaevo.settings.kinds import Activation, Count

NOTHING_TO_REMEMBER = "model=recurrent is for episodes, and this problem has nothing to remember. Use model=mlp."


class Recurrent(Model):
    """The genome is that of a perceptron whose inputs are the observations and then the memory."""

    takes_low_rank = True

    def __init__(
        self,
        inputs: int,
        outputs: int,
        device: torch.device,
        *,
        hidden: list[Count],
        activation: Activation,
        bias: bool,
    ) -> None:
        if not hidden or activation == "identity":
            raise GaevoError("a recurrent model needs a hidden layer with an activation, to hold its memory.")
        self.memory = hidden[0]
        settings: dict[str, Any] = {"hidden": hidden, "activation": activation, "output_activation": "identity"}
        self.unrolled = perceptron(inputs + self.memory, outputs, device, bias=bias, **settings)
        self.space, self.width = self.unrolled.space, max(self.unrolled.width, inputs + self.memory)
        self.form = self.memory, self.unrolled.form

    def __call__(self, genomes: Any, inputs: Tensor) -> Tensor:
        raise GaevoError(NOTHING_TO_REMEMBER)

    def step(self, genomes: Any, inputs: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        layers = [torch.cat([inputs, memory], 1)]
        for weight, bias, activation in self.unrolled.unpack(genomes):
            layers.append(ACTIVATIONS[activation][1](affine(weight, bias, layers[-1])))
        return layers[-1].float(), layers[1].float()

    def module(self, genome: Tensor) -> nn.Sequential:
        return Remembering(*self.unrolled.module(genome))


def perceptron_in(model: Model) -> MLP | None:
    """The model's layers, if it is one of gaevo's own."""
    mlp = model.unrolled if isinstance(model, Recurrent) else model
    return mlp if isinstance(mlp, MLP) else None


class Remembering(nn.Sequential):
    """`outputs, memory = network(inputs, memory)`. An episode starts with no memory, which is the same as zeros."""

    @property
    def memory(self) -> int:
        return next(layer for layer in self if isinstance(layer, nn.Linear)).out_features

    def forward(self, inputs: Tensor, memory: Tensor | None = None) -> tuple[Tensor, Tensor]:
        layers = iter(self)
        for layer in layers:
            if isinstance(layer, nn.Linear):
                break
            inputs = layer(inputs)
        memory = inputs.new_zeros(*inputs.shape[:-1], self.memory) if memory is None else memory
        outputs = remembered = next(layers)(layer(torch.cat([inputs, memory], -1)))
        for layer in layers:
            outputs = layer(outputs)
        return outputs, remembered


class RememberingGraph(Remembering):
    """The same, around a layer of evolved wiring."""

    @property
    def memory(self) -> int:
        return next(layer for layer in self if isinstance(layer, GraphLayer)).memory

    def forward(self, inputs: Tensor, memory: Tensor | None = None) -> tuple[Tensor, Any]:
        for layer in self:
            inputs, memory = layer.step(inputs, memory) if isinstance(layer, GraphLayer) else (layer(inputs), memory)
        return inputs, memory
