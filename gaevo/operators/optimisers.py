"""Optimisers: from an estimate of the gradient, a step downhill.

Each takes the `gradient` and the `centre` `[genes]`, its own `memory` `[2, genes]`, which starts at zero, and the
step's number `age`, from 1. It returns what to subtract from the centre, and its new memory.
"""

from typing import Literal

import torch
from torch import Tensor

from gaevo.settings.kinds import Momentum, NonNegative, Positive


def auto(
    gradient: Tensor,
    centre: Tensor,
    memory: Tensor,
    age: Tensor,
    *,
    learning_rate: Positive | Literal["auto"],
    weight_decay: NonNegative,
    beta1: Momentum,
    beta2: Momentum,
) -> tuple[Tensor, Tensor]:
    """`adamw`. The strategy fills in a learning rate of `auto`, and may take plain steps in place of these."""
    assert not isinstance(learning_rate, str)
    settings = {"learning_rate": learning_rate, "weight_decay": weight_decay, "beta1": beta1, "beta2": beta2}
    return adamw(gradient, centre, memory, age, **settings)


def sgd(
    gradient: Tensor, centre: Tensor, memory: Tensor, age: Tensor, *, learning_rate: Positive
) -> tuple[Tensor, Tensor]:
    """Plain steps, in proportion to the gradient."""
    return learning_rate * gradient, memory


def adamw(
    gradient: Tensor,
    centre: Tensor,
    memory: Tensor,
    age: Tensor,
    *,
    learning_rate: Positive,
    weight_decay: NonNegative,
    beta1: Momentum,
    beta2: Momentum,
) -> tuple[Tensor, Tensor]:
    """Adam with decoupled weight decay (Loshchilov and Hutter, 2019)."""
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
