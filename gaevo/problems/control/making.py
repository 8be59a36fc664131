"""From `problem.env` to simulators, for playing and for drawing."""

import math
import os
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

import gymnasium
from PIL import Image

from gaevo.core.errors import GaevoError, in_one_line
from gaevo.problems.control.base import MOST_FRAMES, Frames
from gaevo.problems.control.rollouts import Policy, Rollouts, time_limits, with_limit
from gaevo.problems.control.spaces import require_usable

NO_SCREEN = ("SDL_VIDEODRIVER", "SDL_AUDIODRIVER")  # With these, Pygame needs none.


def rollouts_for(env: Any, options: Mapping[str, Any], steps: int | None, lifts_limit: bool) -> Rollouts:
    """`env` is an id or a function. With `lifts_limit`, `steps` may be more than the environment's own limit."""
    lifted = steps if lifts_limit else None
    try:
        make = (
            _named(env, options, lifted)
            if isinstance(env, str)
            else partial(with_limit, partial(env, **options), lifted)
        )
        simulator = make()
    except Exception as error:
        if not (options or isinstance(error, gymnasium.error.Error)):
            raise
        given = " with problem.options" if options else ""
        raise GaevoError(f"Gymnasium cannot make problem.env{given}: {error}") from None
    if isinstance(simulator, gymnasium.vector.VectorEnv):
        raise GaevoError("problem.env makes a vector of environments. Let it make a single one.")
    with closing(simulator):
        require_usable(simulator.observation_space, simulator.action_space)
        limits = [wrapper._max_episode_steps for wrapper in time_limits(simulator)]
        limit = min([steps, *limits] if steps else limits, default=simulator.spec and simulator.spec.max_episode_steps)
    if not limit:
        raise GaevoError("this environment sets no limit on an episode's length. Set problem.steps.")
    return Rollouts(make, limit, gymnasium.spaces.flatdim(simulator.observation_space), simulator.action_space)


def _named(name: str, options: Mapping[str, Any], steps: int | None) -> Callable[..., Any]:
    """By its spec, since a worker would not know an id that the user has registered."""
    spec = gymnasium.registry.get(name, name)  # With no version, Gymnasium finds the latest.
    keywords: dict[str, Any] = {"disable_env_checker": True, **options}
    keywords |= {"max_episode_steps": steps} if steps else {}
    return partial(gymnasium.make, spec, **keywords)


def frames_of(rollouts: Rollouts, policy: Policy, seed: int) -> Frames:
    keywords, stride = {}, math.ceil(rollouts.steps / MOST_FRAMES)
    if getattr(rollouts.make, "func", None) is gymnasium.make:
        if "rgb_array" not in rollouts.simulator.metadata.get("render_modes", ()):
            return
        keywords = {"render_mode": "rgb_array"}
    try:
        with _with_no_screen(), closing(rollouts.new_simulator(**keywords)) as simulator:
            if simulator.render_mode == "rgb_array":
                for _ in rollouts.stretches(simulator, policy, seed, stride):
                    image = Image.fromarray(simulator.render())
                    yield image.reduce(math.ceil(max(image.size) / 400))
    except Exception as error:  # Renderers want displays and drivers, and fail in many ways.
        raise GaevoError(f"Gymnasium cannot draw this environment here. {in_one_line(error)}") from None


@contextmanager
def _with_no_screen() -> Iterator[None]:
    unset = [name for name in NO_SCREEN if name not in os.environ]
    os.environ.update(dict.fromkeys(unset, "dummy"))
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        for name in unset:
            del os.environ[name]
