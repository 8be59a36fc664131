"""What a problem asks of a model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Protocol

from torch import Tensor, nn

from gaevo.core.space import Space
from gaevo.core.state import Stateful


class Model(Stateful, ABC):
    space: Space

    width: int
    """The most numbers that one network holds at once, for each row of inputs."""

    memory = 0
    """How many numbers a network carries from one step of an episode to the next."""

    takes_low_rank = False
    """Whether it can be given a `LowRank` in place of genomes."""

    sizes: tuple[int | None, int | None] = (None, None)
    """The inputs and outputs that it was made for."""

    gives_probabilities = False
    """Whether it ends in a softmax."""

    notices: Sequence[str] = ()

    probe_inputs: Sequence[dict[str, Any]] = ()
    """What a module of the user's is called with, once that is known."""

    def own_genome(self) -> Tensor | None:
        """The weights that it came with, if it is the user's."""
        return None

    def learn_inputs(self, inputs: list[dict[str, Any]]) -> None:
        """Shown what a network is called with, where the user's code does the calling."""
        return

    def require_same_code(self) -> None:
        """On resuming, refuse a module of the user's that no longer gives the outputs that it gave."""
        return

    @abstractmethod
    def __call__(self, genomes: Any, inputs: Tensor) -> Tensor:
        """Outputs `[P, outputs, rows]` for shared `[inputs, rows]`, or each one's own `[P, inputs, rows]`.

        Rows come last because the long axis is the one that vectorises.
        """

    def apply(self, genomes: Any, *inputs: Tensor, shared: bool = True) -> Any:
        """The same in PyTorch's usual order, with rows first: `[P, rows, outputs]`."""
        return self(genomes, inputs[0].mT).mT

    def step(self, genomes: Any, inputs: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """The outputs at one moment of an episode, and the memory `[P, self.memory, rows]` for the next."""
        return self(genomes, inputs), memory

    @abstractmethod
    def module(self, genome: Tensor) -> nn.Sequential:
        """One genome as an ordinary network on the CPU, from `[rows, inputs]` to `[rows, outputs]`."""


class ModelFactory(Protocol):
    own: bool
    """Whether the model is a module of the user's, which is given inputs in their own shape."""

    def __call__(
        self,
        inputs: int | None,
        outputs: int | None,
        example: Tensor | None = None,
        raw: bool = False,
        hidden: Sequence[int] = (32,),
    ) -> Model:
        """`example` is a few rows of inputs, where they are not flat float32. With `raw`, nothing will be scaled.

        `hidden` is what `model.hidden=auto` stands for.
        """
