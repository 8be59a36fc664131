"""Genomes as policies that play one episode at a time, in this process or in another."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from gaevo.models.base import Model
from gaevo.models.recurrent import Remembering, perceptron_in
from gaevo.problems.control.rollouts import ACTIVATIONS, Act, Layers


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
        if not layers:  # The scaling becomes part of it, and so takes no time at each step.
            seen = weights[:, :, : scale.shape[1]]
            biases += np.vecdot(seen, shift.cpu().numpy()[:, None])
            seen *= scale.cpu().numpy()[:, None]
            weights = np.concatenate([seen, biases[:, :, None], weights[:, :, scale.shape[1] :]], 2)
        layers.append([(own, bias if layers else None, activation) for own, bias in zip(weights, biases)])
    return [Layers(own, model.memory) for own in zip(*layers)]
