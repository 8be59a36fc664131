"""Episodes of many small networks on the CPU. Those whose episodes are all over are dropped along the way.

Individuals lie along the last axis, which is then the long one. Only operations that round a number the same wherever
it lies are used, so an individual's return does not depend on who else is left.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from gaevo.core.run_axis import mapped
from gaevo.models.activations import ACTIVATIONS
from gaevo.models.base import Model
from gaevo.models.mlp import MLP
from gaevo.models.products import TINY
from gaevo.problems.control.environment import Environment
from gaevo.problems.control.episodes import CHECK_EVERY, Moment, advance

# The other activations round otherwise in the numbers after the last full vector.
EVEN = {"identity", "relu", "leaky_relu", "tanh"}


def can_thin(model: Model) -> bool:
    layers = model.layers if isinstance(model, MLP) and model.space.device.type == "cpu" else ()
    return bool(layers) and all(x.inputs * x.outputs <= TINY and x.activation in EVEN for x in layers)


def thinning_returns(
    environment: Environment, model: Any, opening: Callable[[Tensor], Tensor], genomes: Tensor, first: Moment
) -> list[Tensor]:
    """The returns, the steps and any descriptors, `[P, episodes]` each. `opening` scales the observations."""
    outcomes, rows = [torch.empty_like(figure) for figure in first.outcome], torch.arange(len(genomes))
    moment, layers = mapped(lambda x: x.transpose(0, -1).contiguous(), (first, list(model.unpack(genomes))))
    for done in range(0, environment.steps, CHECK_EVERY):
        policy = partial(_act, opening, [(weight.unbind(), *rest) for weight, *rest in layers])
        for _ in range(min(CHECK_EVERY, environment.steps - done)):
            moment = advance(environment, policy, moment)
        for whole, figure in zip(outcomes, moment.outcome):
            whole[rows] = figure.T
        if not len(kept := moment.alive.any(0).nonzero()[:, 0]):
            break
        rows, moment, layers = mapped(partial(torch.index_select, dim=-1, index=kept), (rows, moment, layers))
    return outcomes


def _act(
    opening: Callable[[Tensor], Tensor], layers: Any, observations: Tensor, memory: Tensor
) -> tuple[Tensor, Tensor]:
    """From `[episodes, observations, P]`. A layer has weights `[outputs, P]` for each of its inputs."""
    hidden = opening(observations)
    for weights, bias, activation in layers:
        units = hidden.unsqueeze(2).unbind(1)
        total = weights[0] * units[0] if bias is None else torch.addcmul(bias, weights[0], units[0])
        for weight, unit in zip(weights[1:], units[1:]):
            total.addcmul_(weight, unit)
        hidden = _tanh(total) if activation == "tanh" else ACTIVATIONS[activation][1](total)
    return hidden, memory


def _tanh(x: Tensor) -> Tensor:
    """On many numbers this takes half the time of PyTorch's own. Beyond 10, tanh is 1 in float32."""
    grown = x.clamp_(max=10).mul_(2).expm1_()
    return grown.div_(grown + 2)
