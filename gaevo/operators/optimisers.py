"""Optimisers: from an estimate of the gradient, a step downhill.

Each takes the `gradient` and the `centre` `[genes]`, its own `memory` `[2, genes]`, which starts at zero, and the
step's number `age`, from 1. It returns what to subtract from the centre, and its new memory.
"""

import math
from typing import Literal

import torch
from torch import Tensor

from gaevo.core.space import Space
from gaevo.settings.kinds import Momentum, NonNegative, Part, Positive

LearningRate = Positive | Literal["auto"]
"""The strategy puts a number in the place of `auto`."""


def auto(
    gradient: Tensor,
    centre: Tensor,
    memory: Tensor,
    age: Tensor,
    *,
    learning_rate: LearningRate,
    weight_decay: NonNegative,
    beta1: Momentum,
    beta2: Momentum,
) -> tuple[Tensor, Tensor]:
    """`adamw`; or where it is given no rows of memory, the gradient itself, scaled in place to Adam's length.

    A strategy's gradient is mostly noise, of one size in every gene, so Adam's memory of each gene tells it little.
    """
    assert not isinstance(learning_rate, str)
    if len(memory):
        settings = {"learning_rate": learning_rate, "weight_decay": weight_decay, "beta1": beta1, "beta2": beta2}
        return adamw(gradient, centre, memory, age, **settings)
    step = gradient.mul_(learning_rate * math.sqrt(len(gradient)) / (gradient.dot(gradient).sqrt() + 1e-12))
    return step.add_(centre, alpha=learning_rate * weight_decay) if weight_decay else step, memory


def adamw(
    gradient: Tensor,
    centre: Tensor,
    memory: Tensor,
    age: Tensor,
    *,
    learning_rate: LearningRate,
    weight_decay: NonNegative,
    beta1: Momentum,
    beta2: Momentum,
) -> tuple[Tensor, Tensor]:
    """Adam with decoupled weight decay (Loshchilov and Hutter, 2019)."""
    assert not isinstance(learning_rate, str)
    mean, square = memory[0].lerp(gradient, 1 - beta1), memory[1].lerp(gradient.square(), 1 - beta2)
    direction = mean / (1 - torch.pow(beta1, age)) / (square / (1 - torch.pow(beta2, age))).sqrt_().add_(1e-12)
    return direction.add_(centre, alpha=weight_decay).mul_(learning_rate), torch.stack([mean, square])


def clipup(
    gradient: Tensor,
    centre: Tensor,
    memory: Tensor,
    age: Tensor,
    *,
    learning_rate: Positive,
    max_speed: Positive | None,
    momentum: Momentum,
) -> tuple[Tensor, Tensor]:
    """ClipUp (Toklu et al., 2020): pushes of one length, with momentum and a speed limit."""
    velocity = momentum * memory[0] + learning_rate * gradient / gradient.norm().clamp(min=1e-30)
    velocity *= ((max_speed or 2 * learning_rate) / velocity.norm()).clamp(max=1)
    return velocity, torch.stack([velocity, memory[1]])


def needs_memory(optimiser: Part, space: Space) -> bool:
    """Adam's would be two more copies of a large network."""
    return not (optimiser.func is auto and space.is_large)


def has_auto_rate(optimiser: Part) -> bool:
    return optimiser.func in (auto, adamw) and optimiser.keywords.get("learning_rate") == "auto"


def auto_rate(population: int, space: Space) -> float:
    """As a share of each gene's sigma. A larger population's gradient has less noise, and can be followed further."""
    return min(0.5, math.sqrt(population) / 50) if space.is_network else 0.4
