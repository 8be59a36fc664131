"""What a few steps of a Gymnasium environment show, before the search."""

from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from gaevo.problems.control.rollouts import Layers, Rollouts
from gaevo.problems.control.spaces import flattening

IDLE_STEPS = 200


class Survey(NamedTuple):
    observations: np.ndarray
    """`[steps, observations]`, under random actions."""
    can_end: bool
    """Whether some episode ended before its time was up."""
    survival_bonus: float
    """What a step earns for doing nothing, if rewards vary and episodes can end early with no prize; otherwise 0."""
    has_memory: bool
    """Whether an episode depends on those that its simulator has played before."""
    ignores_seed: bool
    steps: int


def survey(rollouts: Rollouts, count: int, seed: int) -> Survey:
    """`count` steps of random actions, and a few with outputs of zero."""
    simulator = rollouts.simulator
    flatten = flattening(simulator.observation_space) or np.array
    simulator.action_space.seed(seed)
    length, seen, rewards, last_rewards = 0, [flatten(simulator.reset(seed=seed)[0])], list[float](), list[float]()
    for step in range(1, count):
        observation, reward, has_ended, is_cut_off, _ = simulator.step(simulator.action_space.sample())
        is_over = has_ended or is_cut_off or length + 1 == rollouts.steps or step % rollouts.steps == 0
        length = 0 if is_over else length + 1
        seen.append(flatten(simulator.reset()[0] if is_over else observation))
        (last_rewards if has_ended else rewards).append(float(reward))

    outputs = spaces.flatdim(simulator.action_space)
    idle = Layers([(np.zeros((outputs, rollouts.observations + 1)), None, "identity")])

    def idling(simulator: Any) -> np.ndarray:
        """A row for each step: its observations, and then its reward."""
        earned, seen = next(rollouts.stretches(simulator, idle, seed, IDLE_STEPS))
        return np.column_stack([seen, earned])

    def afresh() -> np.ndarray:
        with closing(rollouts.new_simulator()) as fresh:
            return idling(fresh)

    used, new = idling(simulator), afresh()
    differs = not np.array_equal(used, new, equal_nan=True)
    ignores_seed = differs and not np.array_equal(new, afresh(), equal_nan=True)
    ends_in_failure = len({*rewards}) > 1 and last_rewards and np.median(last_rewards) <= max(rewards)
    bonus = max(0.0, float(np.median(new[:, -1]))) if ends_in_failure else 0.0
    steps = count + (3 if differs else 2) * len(new)
    return Survey(np.array(seen), bool(last_rewards), bonus, differs and not ignores_seed, ignores_seed, steps)
