"""A pole on a cart: balancing it, and swinging it up. The state is position, velocity, angle from upright, spin."""

import math
from typing import Unpack

import torch
from PIL import Image, ImageDraw
from torch import Generator, Tensor

from gaevo.core.draws import Draws
from gaevo.models.base import ModelFactory
from gaevo.problems.control.counts import EpisodeCounts
from gaevo.problems.control.simulated import Simulated, Simulator

State = tuple[Tensor, ...]
TRACK = 2.4  # From the middle to either end.
PIXELS = 70  # To the metre.


class Cart(Simulator):
    poles: tuple[float, ...]
    """Their lengths. The state has an angle and a spin for each."""

    def draw(self, state: State) -> Image.Image:
        x, *angles = (value[0, 0].nan_to_num(0, 0, 0).item() for value in state[::2])
        image = Image.new("P", (400, 180), "white")
        canvas, middle, level = ImageDraw.Draw(image), 200 + PIXELS * x, 100
        canvas.line([200 - PIXELS * TRACK, level, 200 + PIXELS * TRACK, level], "grey", 2)
        canvas.rectangle([middle - 18, level - 8, middle + 18, level + 8], "steelblue")
        for length, angle, colour in zip(self.poles, angles, ("darkorange", "black")):
            tip = middle + PIXELS * length * math.sin(angle), level - PIXELS * length * math.cos(angle)
            canvas.line([(middle, level), tip], colour, 5)
        return image


class Balancing(Cart):
    """Gymnasium's CartPole-v1 (Barto et al., 1983)."""

    actions, steps, discrete, poles = 2, 500, True, (1.0,)

    def __init__(self, velocities: bool) -> None:
        self.seen = slice(None, None, 1 if velocities else 2)
        self.scale = [1.0, 1.0, 10.0, 1.0][self.seen]  # The angle stays within 0.21.
        self.observations = len(self.scale)

    def start(self, episodes: int, draws: Draws) -> Tensor:
        # In one operation, so that it rounds as `uniform_` does, which drew the held-out episodes of stored runs.
        return torch.full((), -0.05, device=self.device).add(draws.uniform(4, episodes), alpha=0.1)

    def observe(self, state: State) -> State:
        return state[self.seen]

    def step(self, state: State, action: Tensor) -> tuple[State, Tensor, Tensor]:
        x, velocity, angle, spin = state
        sin, cos = angle.sin(), angle.cos()
        push = (20 * action - 10 + 0.05 * spin * spin * sin) / 1.1
        torque = (9.8 * sin - cos * push) / (2 / 3 - 0.05 / 1.1 * cos * cos)
        state = _euler(state, (velocity, push - 0.05 / 1.1 * torque * cos, spin, torque), 0.02)
        return state, torch.ones_like(x), (state[0].abs() > TRACK) | (state[2].abs() > math.radians(12))


class Swinging(Cart):
    """The swing-up of EvoJAX (Tang et al., 2022)."""

    observations, actions, steps, poles = 5, 1, 1000, (0.6,)
    scale = (1.0, 0.5, 1.0, 1.0, 0.25)

    def __init__(self, hard: bool) -> None:
        self.hard = hard

    def start(self, episodes: int, draws: Draws) -> Tensor:
        offsets = 2 * draws.uniform(4, episodes) - 1 if self.hard else draws.normal(4, episodes)
        spreads = (TRACK, 10, math.pi / 2, 10) if self.hard else (0.2,) * 4
        return torch.stack([mean + spread * x for mean, spread, x in zip((0, 0, math.pi, 0), spreads, offsets)])

    def observe(self, state: State) -> State:
        x, velocity, angle, spin = state
        return x, velocity, angle.cos(), angle.sin(), spin

    def step(self, state: State, action: Tensor) -> tuple[State, Tensor, Tensor]:
        _, velocity, angle, spin = state
        sin, cos, push = angle.sin(), angle.cos(), 10 * action[..., 0].clamp(-1, 1) - 0.1 * velocity
        outward, square = spin * spin * sin, cos * cos
        acceleration = (14.73 * sin * cos - 0.6 * outward + 4 * push) / (4 - 1.5 * square)
        torque = (58.92 * sin + (6 * push - 0.9 * outward) * cos) / (2.4 - 0.9 * square)
        x, _, angle, _ = state = _euler(state, (velocity, acceleration, spin, torque), 0.01)
        return state, (angle.cos() + 1) / 2 * (math.pi / 2 / TRACK * x).cos(), x.abs() > TRACK


def _euler(state: State, rates: State, seconds: float) -> State:
    return tuple(value.add(rate, alpha=seconds) for value, rate in zip(state, rates))


class CartPole(Simulated):
    def __init__(
        self,
        model: ModelFactory,
        device: torch.device,
        generator: Generator,
        *,
        velocities: bool,
        **counts: Unpack[EpisodeCounts],
    ) -> None:
        super().__init__(model, device, generator, Balancing(velocities), **counts)


class SwingUp(Simulated):
    def __init__(
        self,
        model: ModelFactory,
        device: torch.device,
        generator: Generator,
        *,
        hard: bool,
        **counts: Unpack[EpisodeCounts],
    ) -> None:
        super().__init__(model, device, generator, Swinging(hard), **counts)
