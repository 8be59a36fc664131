"""Any Gymnasium environment with vector observations. It steps on the host, whatever the device."""

import math
import os
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Unpack

import numpy as np
import torch
from PIL import Image
from torch import Generator, Tensor

from gaevo.core.errors import GaevoError, needs_extra
from gaevo.core.users_code import as_alone, seed_global_generators
from gaevo.models.base import ModelFactory
from gaevo.models.source import Source
from gaevo.problems.base import Compiles
from gaevo.problems.control.counts import EpisodeCounts
from gaevo.problems.control.environment import Environment
from gaevo.problems.control.episodes import Episodes
from gaevo.settings.kinds import Code, Count, GymId

try:
    import gymnasium
    from gymnasium import spaces
except ImportError:
    raise needs_extra("problem=gym", "gym") from None

NO_SCREEN = ("SDL_VIDEODRIVER", "SDL_AUDIODRIVER")  # With these, Pygame needs none.
SCALING_STEPS = 2000  # Of random actions, whose observations give the scaling.


class Resting(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Once its episode is over it is stepped no more, which is most of the time in a large batch."""

    def reset(self, **options: Any) -> Any:
        self.ending: Any = None
        return self.env.reset(**options)

    def step(self, action: Any) -> Any:
        if self.ending is None:
            observation, reward, *ends, _ = self.env.step(action)
            self.ending = observation if any(ends) else None
            return observation, reward, False, False, {}
        return self.ending, 0.0, False, False, {}


class Simulators(Environment):
    """The state is the observations. The simulators keep the rest, and are reseeded at every `reset`."""

    on_host = True

    def __init__(self, make: Callable[..., Any], steps: int | None, seed: int, is_named: bool) -> None:
        """`is_named` says that `make` is Gymnasium's own, which takes a `render_mode`."""
        self.make, self.is_named, one = make, is_named, make()
        seen, self.acted = one.observation_space, one.action_space
        if (
            not isinstance(seen, spaces.Box)
            or len(seen.shape) != 1
            or not isinstance(self.acted, spaces.Box | spaces.Discrete)
        ):
            raise GaevoError(
                f"gaevo needs a vector of observations and Discrete or Box actions, not {seen} and {self.acted}."
            )
        self.steps = steps or (one.spec and one.spec.max_episode_steps)
        if not self.steps:
            raise GaevoError("this environment sets no limit on an episode's length. Set problem.steps.")
        self.observations, self.discrete = seen.shape[0], isinstance(self.acted, spaces.Discrete)
        self.actions = int(spaces.flatdim(self.acted))
        if isinstance(self.acted, spaces.Box) and self.acted.is_bounded():
            self.action_bounds = self.acted.low.ravel().tolist(), self.acted.high.ravel().tolist()
        self.shift, self.scale = _scaling(one, self.steps, seed)
        self.vectors: dict[int, Any] = {}

    def reset(self, population: int, episodes: int, generator: Generator) -> Any:
        count, self.shape = population * episodes, (population, episodes)
        if count not in self.vectors:
            self.vectors[count] = gymnasium.vector.SyncVectorEnv([lambda: Resting(self.make())] * count, copy=False)
        self.vector = self.vectors[count]
        seeds = torch.randint(2**31, (episodes,), generator=generator, device=generator.device).tolist()
        return self._tensor(self.vector.reset(seed=seeds * population)[0])

    def observe(self, state: Tensor) -> Tensor:
        return state

    def step(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        actions = action.nan_to_num().cpu().numpy().reshape(self.vector.action_space.shape)
        if isinstance(self.acted, spaces.Box):
            actions = actions.clip(self.acted.low, self.acted.high).astype(self.acted.dtype)
        else:
            actions = actions + self.acted.start
        observations, rewards, *_ = self.vector.step(actions)
        done = np.array([simulator.ending is not None for simulator in self.vector.envs])
        return self._tensor(observations), self._tensor(rewards), self._tensor(done).bool()

    def draw(self, state: Tensor) -> Image.Image | None:
        simulator = self.vector.envs[0]
        if simulator.render_mode != "rgb_array":
            return None
        image = Image.fromarray(simulator.render())
        return image.reduce(math.ceil(max(image.size) / 400))

    @contextmanager
    def drawing(self, warn: Callable[[str], None]) -> Iterator[None]:
        make, unset = self.make, [name for name in NO_SCREEN if name not in os.environ]
        self.close()
        os.environ.update(dict.fromkeys(unset, "dummy"))
        try:
            if self.is_named and "rgb_array" in make().metadata.get("render_modes", ()):
                self.make = partial(make, render_mode="rgb_array")
            yield
        except Exception as error:  # Renderers want displays and drivers, and a finished run must not depend on those.
            warn(f"Gymnasium cannot draw this environment: {error}")
        finally:
            self.close()
            self.make = make
            for name in unset:
                del os.environ[name]

    def close(self) -> None:
        while self.vectors:
            self.vectors.popitem()[1].close()

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self.device).unflatten(0, self.shape)


def _scaling(simulator: Any, steps: int, seed: int) -> tuple[list[float], list[float]]:
    """Measured once, so that a genome means the same throughout the run."""
    simulator.action_space.seed(seed)
    seen = [np.array(simulator.reset(seed=seed)[0])]
    for step in range(1, SCALING_STEPS):
        observation, _, *ends, _ = simulator.step(simulator.action_space.sample())
        seen.append(np.array(simulator.reset()[0] if any(ends) or step % steps == 0 else observation))
    simulator.close()
    spread = np.std(seen, 0)
    return np.mean(seen, 0).tolist(), (1 / np.where(spread > 1e-6, spread, 1)).tolist()


class Gym(Episodes):
    def __init__(
        self,
        model: ModelFactory,
        device: torch.device,
        generator: Generator,
        source: Source | None = None,
        *,
        env: GymId | Code,
        steps: Count | None,
        **counts: Unpack[EpisodeCounts],
    ) -> None:
        make = partial(gymnasium.make, env, disable_env_checker=True) if isinstance(env, str) else env
        try:
            seed = int(torch.randint(2**31, (), generator=generator))
            seed_global_generators(seed, device)
            self.simulators = as_alone(Simulators)(make, steps, seed, isinstance(env, str))
        except gymnasium.error.Error as error:
            raise GaevoError(f"Gymnasium cannot make problem.env: {error}") from None
        weakref.finalize(self, self.simulators.close)
        super().__init__(model, device, generator, source, environment=self.simulators, **counts)
        self.workload = self.workload._replace(cases=0)  # The simulators' own time is unknown.

    def compile_itself(self, compiler: Compiles) -> bool:
        self.warn("Gymnasium's simulators are not compiled.")
        return True
