"""Genomes as policies that play one episode at a time, in this process or in another."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from gaevo.models.base import Model
from gaevo.models.graph import Graph
from gaevo.models.recurrent import Remembering, perceptron_in
from gaevo.problems.control.rollouts import ACTIVATIONS, Act, Layers, Wired


class Module(NamedTuple):
    """Any network, called as its champion would be."""

    network: nn.Sequential

    def begin(self) -> Act:
        memory = None

        def act(observation: np.ndarray) -> np.ndarray:
            nonlocal memory
            inputs, threads = torch.from_numpy(observation[None, :-1].astype(np.float32)), torch.get_num_threads()
            torch.set_num_threads(1)  # Otherwise its sums would round by the number of workers.
            try:
                with torch.no_grad():
                    if isinstance(self.network, Remembering):
                        outputs, memory = self.network(inputs, memory)
                    else:
                        outputs = self.network(inputs)
            finally:
                torch.set_num_threads(threads)
            values = outputs.float().numpy().ravel()
            return values if np.isfinite(values).all() else values * np.nan

        return act


def as_layers(model: Model, genomes: Tensor, scale: Tensor, shift: Tensor) -> list[Layers] | None:
    """The networks of `observations * scale + shift`, with a row of each for every genome; or None, if NumPy cannot."""
    mlp = perceptron_in(model)
    if not mlp or any(layer.activation not in ACTIVATIONS for layer in mlp.layers):
        return None
    layers: list[Any] = []
    for weight, bias, activation in mlp.unpack(genomes.cpu().double()):
        weights = weight.numpy().copy()
        biases = np.zeros(weights.shape[:2]) if bias is None else bias.numpy().copy()
        if not layers:
            size = scale.shape[1]
            weights = np.concatenate(
                [_with_scaling(weights[:, :, :size], biases, scale, shift), weights[:, :, size:]], 2
            )
        layers.append([(own, bias if layers else None, activation) for own, bias in zip(weights, biases)])
    return [Layers(own, model.memory) for own in zip(*layers)]


def as_wired(model: Graph, genomes: Tensor, scale: Tensor, shift: Tensor) -> list[Wired] | None:
    """The same for evolved wiring, without its padding."""
    if not {model.activation, model.output_activation} <= ACTIVATIONS.keys():
        return None
    space, policies = model.space, []
    weights = space.views(genomes.cpu().double())[1].numpy()
    direct = _with_scaling(weights[:, :, 1 : space.first_hidden], weights[:, :, 0], scale, shift)
    for own, from_outside, hidden in zip(weights, direct, space.hidden(genomes).tolist()):
        rows, columns = (places.cpu().numpy() for places in space.places(hidden))
        between, delayed = np.split(own[np.ix_(rows, columns[space.first_hidden :])], [hidden], 1)
        policies.append(
            Wired(np.hstack([from_outside[rows], delayed]), between, model.activation, model.output_activation)
        )
    return policies


def _with_scaling(weights: np.ndarray, biases: np.ndarray, scale: Tensor, shift: Tensor) -> np.ndarray:
    """The weights for raw observations and a 1, so that scaling takes no time at each step."""
    biases = biases + np.vecdot(weights, shift.cpu().numpy()[:, None])
    return np.concatenate([weights * scale.cpu().numpy()[:, None], biases[:, :, None]], 2)
