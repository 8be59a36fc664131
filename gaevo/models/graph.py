"""Networks whose wiring evolves. A population of them is scored at once, as padded matrices."""

from typing import Any

import torch
from torch import Tensor, nn

from gaevo.core.errors import GaevoError
from gaevo.core.wiring import IDS, Wiring
from gaevo.models.activations import ACTIVATIONS, quick_tanh
from gaevo.models.base import Model
from gaevo.models.graph_layer import GraphLayer, propagate
from gaevo.models.products import affine
from gaevo.models.recurrent import NOTHING_TO_REMEMBER, RememberingGraph


class Graph(Model):
    space: Wiring

    def __init__(self, space: Wiring, activation: str, output_activation: str) -> None:
        self.space, self.activation, self.output_activation = space, activation, output_activation
        self.memory, self.sizes = space.memory, (space.inputs, space.outputs)
        self.width, self.form = space.shape[0], (space.shape, space.nodes, space.memory, activation, output_activation)
        # Neither works in place, so that a fitness function may take gradients with respect to the inputs.
        self._activate = quick_tanh if activation == "tanh" else ACTIVATIONS[activation][0]().forward

    def __call__(self, genomes: Tensor, inputs: Tensor) -> Tensor:
        if self.memory:
            raise GaevoError(NOTHING_TO_REMEMBER)
        return self._finished(self._propagate(genomes, inputs, None)[1])

    def step(self, genomes: Tensor, inputs: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        if not self.memory:
            return self(genomes, inputs), memory
        nodes, outputs = self._propagate(genomes, inputs, memory.to(genomes.dtype))
        memory = torch.cat([*nodes, memory[:, len(nodes) : self.space.nodes], outputs.tanh()], 1)
        return self._finished(outputs), memory.float()

    def module(self, genome: Tensor) -> nn.Sequential:
        space, genomes = self.space, genome[None].to(self.space.device)
        rows, columns = space.places(hidden := space.most_hidden(genomes))
        matrix = space.views(genomes)[1][0, rows[:, None], columns]
        targets, sources = matrix.nonzero().T.contiguous()
        sizes = torch.tensor([space.inputs, hidden, space.outputs, len(rows) if self.memory else 0])
        name = torch.tensor([*self.activation.encode()], dtype=torch.uint8)
        closing = [] if self.output_activation == "identity" else [ACTIVATIONS[self.output_activation][0]()]
        layer = GraphLayer(matrix[targets, sources], targets, sources, sizes, name)
        return RememberingGraph(layer, *closing) if self.memory else nn.Sequential(layer, *closing)

    def genome_of(self, champion: Any) -> Tensor:
        """Its hidden nodes get new ids, since a champion keeps none."""
        space, layer = self.space, graph_in(champion)
        assert layer
        settings = {
            "number of inputs": (layer.inputs, space.inputs),
            "number of outputs": (layer.outputs, space.outputs),
            "model": tuple("recurrent" if memory else "mlp" for memory in (layer.memory, space.memory)),
            "model.activation": (layer.name, self.activation),
            "model.bias": (space.has_bias or bool((layer.sources == 0).any()), space.has_bias),
        }
        for name, (theirs, ours) in settings.items():
            if theirs != ours:
                raise GaevoError(f"the {name} of start is {theirs}, but this run's is {ours}.")
        if layer.hidden > space.nodes:
            raise GaevoError(f"start has {layer.hidden} hidden nodes, but algorithm.nodes is {space.nodes}. Raise it.")
        genomes, (rows, columns) = torch.zeros(1, space.size, device=space.device), space.places(layer.hidden)
        ids, weights = space.views(genomes)
        ids[0, : layer.hidden] = IDS.start + rows[: layer.hidden]
        weights[0, rows[:, None], columns] = layer.matrix().detach().to(weights)
        return genomes[0]

    def _propagate(self, genomes: Tensor, inputs: Tensor, memory: Tensor | None) -> tuple[list[Tensor], Tensor]:
        space, weights, hidden = self.space, self.space.views(genomes)[1], self.space.most_hidden(genomes)
        if hidden < space.nodes:
            weights = torch.cat([weights[:, :hidden], weights[:, space.nodes :]], 1)
        bias, direct, between, delayed = weights.split_with_sizes([1, space.inputs, space.nodes, space.memory], 2)
        totals = affine(direct, bias[:, :, 0], inputs)
        totals = totals if memory is None else totals + affine(delayed, None, memory)
        return propagate(totals, between[:, :, :hidden], self._activate)

    def _finished(self, outputs: Tensor) -> Tensor:
        return ACTIVATIONS[self.output_activation][1](outputs).float()


def graph_in(champion: Any) -> GraphLayer | None:
    """Its layer of evolved wiring, if it has one."""
    layers = champion.modules() if isinstance(champion, nn.Module) else ()
    return next((layer for layer in layers if isinstance(layer, GraphLayer)), None)
