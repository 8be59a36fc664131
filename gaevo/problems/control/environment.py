"""What a simulator has to offer."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Generator, Tensor

from gaevo.core.users_code import users_mode

if TYPE_CHECKING:
    from PIL.Image import Image


class Environment(ABC):
    """Steps `[population, episodes]` simulations at once. Its state is whatever `reset` gives."""

    observations: int
    """How many numbers the network sees."""
    actions: int
    """How many it gives."""
    steps: int
    """The most that an episode has."""

    device = torch.device("cpu")
    """Where its tensors belong. The run sets this."""

    discrete = False
    """Whether an action is the number of the highest output, and not the outputs themselves."""

    noisy = True
    """Whether episodes differ by chance. If not, nobody need be scored twice."""

    batch_size: tuple[int, int] | None = None
    """The only population and episodes that it can hold, if it is fixed."""

    shift: Sequence[float] | None = None
    """What is subtracted from each observation."""
    scale: Sequence[float] | None = None
    """The network sees `(observations - shift) * scale`. The champion does that itself."""

    action_bounds: tuple[Sequence[float], Sequence[float]] | None = None
    """The lowest and highest actions, if outputs are to be kept between them. So does the champion."""

    descriptors: Mapping[str, Sequence[float]] = {}
    """The name and `[low, high]` of each figure that `describe` gives, for `map_elites` and `cma_mae`."""

    @abstractmethod
    def reset(self, population: int, episodes: int, generator: Generator) -> Any:
        """The starting state, on `self.device`. Keep the generator if later steps need chance.

        In a tuple of tensors, those of shape `[episodes]` are given to every individual, which makes a fair race.
        """

    @abstractmethod
    def observe(self, state: Any) -> Tensor | Sequence[Tensor]:
        """`[population, episodes, observations]`, or a `[population, episodes]` for each observation."""

    @abstractmethod
    def step(self, state: Any, action: Tensor) -> tuple[Any, Tensor, Tensor]:
        """The next state, and the reward and whether that was the last step, `[population, episodes]` each.

        `action` is `[population, episodes, actions]`; if `discrete`, `[population, episodes]`.
        """

    def describe(self, state: Any) -> Tensor | Sequence[Tensor]:
        """The `descriptors`, in the form that `observe` has. Those after an episode's last step are the episode's."""
        return ()

    def draw(self, state: Any) -> "Image | None":
        """A picture of the first individual's first episode, if it can make one."""
        return None


class AsAlone(Environment):
    """The user's environment, run with the default dtype and gradients that it would have alone."""

    def __init__(self, environment: Environment) -> None:
        self.environment, self.mode = environment, users_mode()
        for name in ("observations", "actions", "steps", "device", "discrete", "batch_size", "descriptors"):
            setattr(self, name, getattr(environment, name))

    def reset(self, population: int, episodes: int, generator: Generator) -> Any:
        return self.mode.call(self.environment.reset, population, episodes, generator)

    def observe(self, state: Any) -> Tensor | Sequence[Tensor]:
        return self.mode.call(self.environment.observe, state)

    def step(self, state: Any, action: Tensor) -> tuple[Any, Tensor, Tensor]:
        return self.mode.call(self.environment.step, state, self.mode.convert(action))

    def describe(self, state: Any) -> Tensor | Sequence[Tensor]:
        return self.mode.call(self.environment.describe, state)

    def draw(self, state: Any) -> "Image | None":
        return self.mode.call(self.environment.draw, state)
