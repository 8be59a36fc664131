"""From Gymnasium's observations to a network's inputs, and from its outputs to actions."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces

from gaevo.core.errors import GaevoError


def require_usable(observations: spaces.Space[Any], actions: spaces.Space[Any]) -> None:
    if not observations.is_np_flattenable:
        raise GaevoError(f"gaevo needs observations that can be flattened into one vector, not {observations}.")
    if not isinstance(actions, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        raise GaevoError(f"gaevo needs Box, Discrete, MultiDiscrete or MultiBinary actions, not {actions}.")


def flattening(space: spaces.Space[Any]) -> Callable[[Any], Any] | None:
    """None, if its observations are vectors already."""
    return None if isinstance(space, spaces.Box) and len(space.shape) == 1 else partial(spaces.flatten, space)


def decoding(space: spaces.Space[Any], squashes: bool) -> Callable[[np.ndarray], Any]:
    """From outputs to an action. With `squashes` they are put between a box's bounds by tanh, and not by clipping."""
    if isinstance(space, spaces.Discrete):
        start = int(space.start)
        return lambda outputs: int(outputs.argmax()) + start
    if isinstance(space, spaces.MultiDiscrete):
        groups = [slice(end - n, end) for n, end in zip(space.nvec.flat, space.nvec.cumsum())]
        return lambda x: (
            np.array([x[group].argmax() for group in groups], space.dtype).reshape(space.shape) + space.start
        )
    if isinstance(space, spaces.MultiBinary):
        return lambda outputs: (outputs > 0).astype(space.dtype).reshape(space.shape)
    assert isinstance(space, spaces.Box)
    return _into_box(space, squashes)


def _into_box(space: spaces.Box, squashes: bool) -> Callable[[np.ndarray], Any]:
    low, high = (bound.astype(float).ravel() for bound in (space.low, space.high))
    shape, dtype, is_whole = space.shape, space.dtype, np.issubdtype(space.dtype, np.integer)
    if squashes and len(shape) == 1 and not is_whole and (low == -high).all():  # The usual cases, with fewer calls.
        if (high == 1).all():
            return lambda outputs: np.tanh(outputs).astype(dtype)
        return lambda outputs: (np.tanh(outputs) * high).astype(dtype)

    def action(outputs: np.ndarray) -> np.ndarray:
        values = (low + (high - low) / 2 * (np.tanh(outputs) + 1) if squashes else outputs).clip(low, high)
        return (values.round() if is_whole else values).astype(dtype).reshape(shape)

    return action
