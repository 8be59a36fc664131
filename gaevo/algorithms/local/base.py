"""What the local searches share. Each is a `NamedTuple` of numbers and arrays, with `points` and `told`."""

from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from gaevo.algorithms.base import State
from gaevo.core.draws import Draws
from gaevo.core.space import Space


class Box(NamedTuple):
    """A space on the host: an entry for each gene."""

    low: np.ndarray
    high: np.ndarray
    units: np.ndarray
    is_integer: np.ndarray
    rounding: float
    """The relative error of a gene."""

    @classmethod
    def of(cls, space: Space) -> Self:
        units, rounding = as_array(space.units), torch.finfo(space.dtype).eps
        if not space.bounded:
            return cls(-np.inf * units, np.inf * units, units, units < 0, rounding)
        return cls(as_array(space.low), as_array(space.high), units, space.is_integer.cpu().numpy(), rounding)

    @property
    def is_bounded(self) -> np.ndarray:
        return np.isfinite(self.high - self.low)

    @property
    def reals(self) -> np.ndarray:
        """The indices of the real genes that are free to move."""
        return np.flatnonzero(~self.is_integer & (self.low < self.high))

    def widths(self, point: np.ndarray) -> np.ndarray:
        """How far around `point` it is natural to look: a gene's range, or if that is open, some times its size."""
        return np.where(self.is_bounded, self.units, np.maximum(5, 2 * np.abs(point)))

    def anywhere(self, point: np.ndarray, draws: Draws) -> np.ndarray:
        """A random point within the bounds, and where those are open, around `point`."""
        middle = np.where(self.is_bounded, np.nan_to_num(self.low) / 2 + np.nan_to_num(self.high) / 2, point)
        return np.clip(middle + (as_array(draws.uniform(len(point))) - 0.5) * self.widths(point), self.low, self.high)

    def neighbour(self, point: np.ndarray, draws: Draws) -> np.ndarray:
        """`point` with one integer gene changed, and perhaps more. Small steps are the likeliest."""
        turns, sizes, sides = as_array(draws.uniform(3, len(point)))
        turns = np.where(self.is_integer & (self.low < self.high), turns, 2)
        is_changed = turns <= min(1, max(turns.min(), 1 / self.is_integer.sum()))
        steps = np.floor(self.widths(point) ** sizes**2) * np.where(sides < 0.5, -1, 1) * is_changed
        is_outside = (point + steps < self.low) | (point + steps > self.high)
        return np.clip(point + np.where(is_outside, -steps, steps), self.low, self.high)


class Answers(NamedTuple):
    """The `points` as they were scored, which is after rounding."""

    points: np.ndarray
    costs: np.ndarray
    """As they are ranked."""
    raw_costs: np.ndarray
    constraints: np.ndarray


def as_array(tensor: Tensor) -> np.ndarray:
    return tensor.cpu().numpy().astype(np.float64)


def as_state(values: Any, device: torch.device) -> State:
    """A `NamedTuple` as entries of an algorithm's state, under its class's name."""
    prefix = type(values).__name__.lower()
    return {f"{prefix}.{name}": torch.from_numpy(np.array(x)).to(device) for name, x in zip(values._fields, values)}


def from_state[T](kind: type[T], state: State) -> T | None:
    prefix, names = kind.__name__.lower(), kind._fields  # type: ignore[attr-defined]
    if f"{prefix}.{names[0]}" not in state:
        return None
    tensors = (state[f"{prefix}.{name}"] for name in names)
    return kind(*(tensor.cpu().numpy() if tensor.dim() else tensor.item() for tensor in tensors))
