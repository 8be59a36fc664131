"""A deceptive maze, after that of Lehman and Stanley (2011): the way to the goal leads away from it."""

import math

import torch
from PIL import Image, ImageDraw
from torch import Generator, Tensor

from gaevo.core.draws import Draws
from gaevo.core.evaluation import Measure
from gaevo.models.base import ModelFactory
from gaevo.problems.base import Cases, Report
from gaevo.problems.control.simulated import Simulated, Simulator

State = tuple[Tensor, ...]

START, GOAL = (0.0, 0.2), (0.0, 0.7)
SIDE, TOP, BOTTOM = 0.6, 0.5, -0.6  # Of a cup around the start, whose open end faces away from the goal.
SPEED = 0.1
PIXELS = 120  # To the unit.


class Walker(Simulator):
    """A point in the square from -1 to 1. It sees where it is, and chooses its velocity."""

    observations, actions, steps, noisy = 2, 2, 60, False
    descriptors = {"final x": (-1, 1), "final y": (-1, 1)}  # noqa: RUF012

    def start(self, episodes: int, draws: Draws) -> Tensor:
        return torch.stack([torch.full((episodes,), place, device=self.device) for place in START])

    def observe(self, state: State) -> State:
        return state

    def describe(self, state: State) -> State:
        return state

    def step(self, state: State, action: Tensor) -> tuple[State, Tensor, Tensor]:
        """It slides along a wall. The reward is how much nearer to the goal it has come, as the crow flies."""
        (old_x, old_y), moves = state, action.clamp(-1, 1).unbind(-1)
        x, y = (place.add(move, alpha=SPEED).clamp(-1, 1) for place, move in zip(state, moves))
        x = old_x.where(((old_x.abs() < SIDE) != (x.abs() < SIDE)) & (old_y > BOTTOM) & (old_y < TOP), x)
        y = old_y.where(((old_y < TOP) != (y < TOP)) & (x.abs() < SIDE), y)
        return (x, y), _distance(*state) - _distance(x, y), torch.zeros_like(x, dtype=torch.bool)

    def draw(self, state: State) -> Image.Image:
        def pixel(x: float, y: float) -> tuple[float, float]:
            return PIXELS * (1 + x), PIXELS * (1 - y)

        canvas = ImageDraw.Draw(image := Image.new("P", (2 * PIXELS, 2 * PIXELS), "white"))
        canvas.line([pixel(-SIDE, BOTTOM), pixel(-SIDE, TOP), pixel(SIDE, TOP), pixel(SIDE, BOTTOM)], "black", 3)
        canvas.circle(pixel(*GOAL), 9, outline="darkorange", width=3)
        canvas.circle(pixel(*(place[0, 0].nan_to_num(0).item() for place in state)), 5, "steelblue")
        return image


def _distance(x: Tensor, y: Tensor) -> Tensor:
    return ((x - GOAL[0]).square() + (y - GOAL[1]).square()).sqrt()


class Maze(Simulated):
    """There is no chance in it. The best score is the distance from the start to the goal, 0.5."""

    fitness = objective = Measure("progress", maximise=True)

    def __init__(self, model: ModelFactory, device: torch.device, generator: Generator) -> None:
        super().__init__(model, device, generator, Walker(), batch=1, validation_episodes=1, test_episodes=1)

    def draw_cases(self, count: int, draws: Draws) -> Cases:
        return (self.validation_starts,)

    def test(self, champion: torch.nn.Module) -> Report:
        progress = super().test(champion).objective
        return Report(progress, 0.0, {"distance_left": math.dist(START, GOAL) - progress})
