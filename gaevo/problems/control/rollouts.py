"""Whole episodes of Gymnasium, one at a time. This is what a worker runs, so it loads no PyTorch unless it has to.

An episode follows from its policy and its seed alone, so who plays it changes nothing.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple, Protocol

import numpy as np
from gymnasium import Wrapper, spaces, wrappers

from gaevo.core.errors import GaevoError
from gaevo.core.seeding import seed_loaded_generators

Act = Callable[[np.ndarray], np.ndarray]

ACTIVATIONS: dict[str, Act | None] = {"identity": None, "relu": partial(np.maximum, 0.0), "tanh": np.tanh}
UNTHREADED = 1024  # Weights.
KEPT_NUMBERS = 2**16  # Observations are gathered, and added up this many numbers at a time.


class Policy(Protocol):
    def begin(self) -> Act:
        """A function from each flat observation of an episode to the network's outputs."""


class Layers(NamedTuple):
    """One network in NumPy, which for a single observation takes a tenth of PyTorch's time."""

    layers: Sequence[tuple[np.ndarray, np.ndarray, str]]
    """The weights, biases and activation of each."""
    memory: int = 0
    """How many outputs of the first layer it sees again at the next step."""

    def begin(self) -> Act:
        layers = [(_product_with(weight), bias, ACTIVATIONS[name]) for weight, bias, name in self.layers]
        if not self.memory:
            return partial(_forward, layers)
        memory = np.zeros(self.memory)

        def act(observation: np.ndarray) -> np.ndarray:
            memory[:] = _forward(layers[:1], np.concatenate([observation, memory]))
            return _forward(layers[1:], memory)

        return act


class Episode(NamedTuple):
    total: float
    """Its return; NaN, if the policy gave that."""
    steps: int
    moments: np.ndarray
    """`[3, observations]`: the sums of the observations to the powers 0, 1 and 2."""


class Rollouts:
    def __init__(self, make: Callable[..., Any], steps: int, actions: spaces.Space[Any]) -> None:
        self.make, self.steps, self.actions = make, steps, actions
        self.squashes = False
        """Whether outputs are put between the bounds of the `actions` by tanh, and not by clipping."""
        self.seed = 0
        """Of the global generators when a simulator is made, so that all are alike."""
        self.remakes = False
        """Whether a simulator's past shows in its episodes, so that each needs a new one."""

    def __call__(self, jobs: Sequence[tuple[Policy, int]], _: int = 0) -> list[Episode]:
        """An episode for each policy and seed."""
        episodes = []
        for policy, seed in jobs:
            episodes.append(self.play(self.simulator, policy, seed))
            if self.remakes:
                self.close()
        return episodes

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "simulator"}

    @cached_property
    def simulator(self) -> Any:
        return self.new_simulator()

    def new_simulator(self, **keywords: Any) -> Any:
        seed_loaded_generators(self.seed)
        return self.make(**keywords)

    def close(self) -> None:
        if "simulator" in vars(self):
            vars(self).pop("simulator").close()

    def play(self, simulator: Any, policy: Policy, seed: int) -> Episode:
        size = spaces.flatdim(simulator.observation_space)
        kept, moments = np.empty((max(1, min(self.steps, KEPT_NUMBERS // size)), size)), np.zeros((3, size))
        total, steps = 0.0, 0
        for steps, reward in enumerate(self.rewards(simulator, policy, seed, kept), 1):
            total += float(reward)
            if steps % len(kept) == 0:
                moments += moments_of(kept)
        return Episode(total, steps, moments + moments_of(kept[: steps % len(kept)]))

    def rewards(self, simulator: Any, policy: Policy, seed: int, kept: np.ndarray) -> Iterator[float]:
        """That of each step. The observations are written into the rows of `kept` in turn, round and round."""
        seed_loaded_generators(seed + 1)
        act, flatten, as_action = policy.begin(), flattening(simulator.observation_space), self.decoding()
        observation = simulator.reset(seed=seed)[0]
        for step in range(self.steps):
            row = kept[step % len(kept)]
            row[:] = flatten(observation) if flatten else observation
            outputs = act(row)
            if math.isnan(outputs[0]):  # A NaN in any input of a layer reaches all its outputs.
                yield math.nan
                return
            observation, reward, has_ended, is_cut_off, _ = simulator.step(as_action(outputs))
            yield reward
            if has_ended or is_cut_off:
                return

    def decoding(self) -> Callable[[np.ndarray], Any]:
        """From the network's outputs to an action."""
        space = self.actions
        if isinstance(space, spaces.Discrete):
            return lambda outputs: outputs.argmax() + space.start
        if isinstance(space, spaces.MultiDiscrete):
            groups = [slice(end - n, end) for n, end in zip(space.nvec.flat, space.nvec.cumsum())]
            return lambda x: np.array([x[g].argmax() for g in groups], space.dtype).reshape(space.shape) + space.start
        if isinstance(space, spaces.MultiBinary):
            return lambda outputs: (outputs > 0).astype(space.dtype).reshape(space.shape)
        assert isinstance(space, spaces.Box)
        low, high, shape, dtype = (
            space.low.astype(float).ravel(),
            space.high.astype(float).ravel(),
            space.shape,
            space.dtype,
        )
        if not self.squashes and np.issubdtype(dtype, np.integer):
            return lambda outputs: outputs.clip(low, high).round().astype(dtype).reshape(shape)
        if not self.squashes:
            return lambda outputs: outputs.clip(low, high).astype(dtype).reshape(shape)
        half, middle = (high - low) / 2, (high + low) / 2
        if np.issubdtype(dtype, np.integer):
            return lambda outputs: (np.tanh(outputs) * half + middle).round().astype(dtype).reshape(shape)
        if len(shape) == 1 and (half == 1).all() and not middle.any():  # The usual case, in a third of the time.
            return lambda outputs: np.tanh(outputs).astype(dtype)
        return lambda outputs: (np.tanh(outputs) * half + middle).clip(low, high).astype(dtype).reshape(shape)


def require_usable(observations: spaces.Space[Any], actions: spaces.Space[Any]) -> None:
    if not observations.is_np_flattenable:
        raise GaevoError(f"gaevo needs observations that can be flattened into one vector, not {observations}.")
    if not isinstance(actions, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        raise GaevoError(f"gaevo needs Box, Discrete, MultiDiscrete or MultiBinary actions, not {actions}.")


def time_limits(simulator: Any) -> Iterator[wrappers.TimeLimit[Any, Any]]:
    while isinstance(simulator, Wrapper):
        if isinstance(simulator, wrappers.TimeLimit):
            yield simulator
        simulator = simulator.env


def with_limit(make: Callable[[], Any], steps: int | None) -> Any:
    """The user's simulator, with `steps` in place of any limit of its own."""
    simulator = make()
    for wrapper in time_limits(simulator):
        wrapper._max_episode_steps = steps or wrapper._max_episode_steps
    return simulator


def flattening(space: spaces.Space[Any]) -> Callable[[Any], Any] | None:
    """None, if its observations are vectors already."""
    return None if isinstance(space, spaces.Box) and len(space.shape) == 1 else partial(spaces.flatten, space)


def moments_of(observations: np.ndarray) -> np.ndarray:
    """Those of `Episode`. What is not finite is left out."""
    is_finite = np.isfinite(observations)
    finite = np.where(is_finite, observations, 0.0)
    return np.array([is_finite.sum(0), finite.sum(0), np.square(finite).sum(0)])


def _product_with(weight: np.ndarray) -> Act:
    """A large matrix product would be shared among threads, and round by their number."""
    return weight.dot if weight.size <= UNTHREADED else partial(np.vecdot, weight)


def _forward(layers: Sequence[tuple[Act, np.ndarray, Act | None]], hidden: np.ndarray) -> np.ndarray:
    for times_weights, bias, activation in layers:
        hidden = times_weights(hidden) + bias
        hidden = activation(hidden) if activation else hidden
    return hidden
