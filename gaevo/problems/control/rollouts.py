"""Whole episodes of Gymnasium, one at a time. This is what a worker runs, so it loads no PyTorch unless it has to.

An episode follows from its policy and its seed alone, so who plays it changes nothing.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple, Protocol

import numpy as np
from gymnasium import Wrapper, spaces, wrappers

from gaevo.core.seeding import seed_loaded_generators
from gaevo.problems.control.spaces import decoding, flattening

Act = Callable[[np.ndarray], np.ndarray]
Stretch = tuple[np.ndarray, np.ndarray]
"""The rewards `[steps]` of part of an episode, and the observations `[steps, observations]` that were acted on."""

ACTIVATIONS: dict[str, Act | None] = {"identity": None, "relu": partial(np.maximum, 0.0), "tanh": np.tanh}
UNTHREADED = 1024  # Weights.
KEPT_NUMBERS = 2**16  # Observations are gathered, and added up this many numbers at a time.


class Policy(Protocol):
    def begin(self) -> Act:
        """A function from each flat observation of an episode, followed by a 1, to the network's outputs."""


class Layers(NamedTuple):
    """One network in NumPy, which for a single observation takes a tenth of PyTorch's time."""

    layers: Sequence[tuple[np.ndarray, np.ndarray | None, str]]
    """The weights, biases and activation of each. The first has its biases among its weights, as those of the 1."""
    memory: int = 0
    """How many outputs of the first layer it sees again at the next step."""

    def begin(self) -> Act:
        layers = [(_product_with(weight), bias, ACTIVATIONS[name]) for weight, bias, name in self.layers]
        if len(layers) == 1 and not layers[0][2]:
            return layers[0][0]
        if not self.memory:
            return partial(_forward, layers)
        memory = np.zeros(self.memory)

        def act(observation: np.ndarray) -> np.ndarray:
            memory[:] = _forward(layers[:1], np.concatenate([observation, memory]))
            return _forward(layers[1:], memory)

        return act


class Wired(NamedTuple):
    """A network of evolved wiring in NumPy. The rows of its weights are the hidden nodes, and then the outputs."""

    weights: np.ndarray
    """From the observation, the 1, and any memory."""
    between: np.ndarray
    """From each hidden node to later ones."""
    activation: str
    output_activation: str

    def begin(self) -> Act:
        times_weights, hidden, memory = _product_with(self.weights), self.between.shape[1], np.zeros(len(self.weights))
        activation, closing = (ACTIVATIONS[name] or np.positive for name in (self.activation, self.output_activation))
        columns = list(enumerate(self.between.T.copy()))

        def act(observation: np.ndarray) -> np.ndarray:
            remembers = len(observation) < self.weights.shape[1]
            totals = times_weights(np.concatenate([observation, memory]) if remembers else observation)
            for node, column in columns:
                totals += column * activation(totals[node])
            if remembers:
                memory[:hidden], memory[hidden:] = activation(totals[:hidden]), np.tanh(totals[hidden:])
            return closing(totals[hidden:])

        return act


class Episode(NamedTuple):
    total: float
    """Its return; NaN, if the policy gave that."""
    steps: int
    moments: np.ndarray
    """`[3, observations]`: the sums of the observations to the powers 0, 1 and 2."""


class Rollouts:
    def __init__(self, make: Callable[..., Any], steps: int, observations: int, actions: spaces.Space[Any]) -> None:
        self.make, self.steps, self.observations, self.actions = make, steps, observations, actions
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
            episodes.append(self.play(policy, seed))
            if self.remakes:
                self.close()
        return episodes

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("simulator", "as_action")}

    @cached_property
    def simulator(self) -> Any:
        """Without Gymnasium's own outer wrappers, whose work `stretches` does."""
        simulator = self.new_simulator()
        while type(simulator) in (wrappers.TimeLimit, wrappers.OrderEnforcing):
            simulator = simulator.env
        return simulator

    def new_simulator(self, **keywords: Any) -> Any:
        seed_loaded_generators(self.seed)
        return self.make(**keywords)

    def close(self) -> None:
        if "simulator" in vars(self):
            vars(self).pop("simulator").close()

    @cached_property
    def as_action(self) -> Callable[[np.ndarray], Any]:
        return decoding(self.actions, self.squashes)

    def play(self, policy: Policy, seed: int) -> Episode:
        total, steps, moments = 0.0, 0, np.zeros((3, self.observations))
        for rewards, seen in self.stretches(self.simulator, policy, seed, KEPT_NUMBERS // self.observations + 1):
            total, steps, moments = total + float(rewards.sum()), steps + len(rewards), moments + moments_of(seen)
        return Episode(total, steps, moments)

    def stretches(self, simulator: Any, policy: Policy, seed: int, length: int) -> Iterator[Stretch]:
        """An episode, up to `length` steps at a time. Its inner loop is where gaevo's own time goes."""
        seed_loaded_generators(seed + 1)
        act, flatten, as_action = policy.begin(), flattening(simulator.observation_space), self.as_action
        inputs, step, is_nan = np.ones(self.observations + 1), simulator.step, math.isnan
        place, view = inputs[:-1], inputs[:-1].data
        observation, has_ended, is_cut_off = simulator.reset(seed=seed)[0], False, False
        for done in range(0, self.steps, length):
            rewards, seen = [], bytearray()
            for _ in range(min(length, self.steps - done)):
                place[...] = flatten(observation) if flatten else observation
                seen += view
                outputs = act(inputs)
                if is_nan(outputs.item(0)):  # A NaN in any input of a layer reaches all its outputs.
                    reward, has_ended = math.nan, True
                else:
                    observation, reward, has_ended, is_cut_off, _ = step(as_action(outputs))
                rewards.append(reward)
                if has_ended or is_cut_off:
                    break
            yield np.array(rewards, float).ravel(), np.frombuffer(seen).reshape(-1, self.observations)
            if has_ended or is_cut_off:
                return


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


def moments_of(observations: np.ndarray) -> np.ndarray:
    """Those of `Episode`. What is not finite is left out."""
    is_finite = np.isfinite(observations)
    finite = np.where(is_finite, observations, 0.0)
    return np.array([is_finite.sum(0), finite.sum(0), np.square(finite).sum(0)])


def _product_with(weight: np.ndarray) -> Act:
    """A large matrix product would be shared among threads, and round by their number."""
    return weight.dot if weight.size <= UNTHREADED else partial(np.vecdot, weight)


def _forward(layers: Sequence[tuple[Act, np.ndarray | None, Act | None]], hidden: np.ndarray) -> np.ndarray:
    for times_weights, bias, activation in layers:
        hidden = times_weights(hidden) if bias is None else times_weights(hidden) + bias
        hidden = activation(hidden) if activation else hidden
    return hidden
