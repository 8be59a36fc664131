"""What a problem asks of a model."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from gaevo.core.errors import GaevoError
from gaevo.core.space import Space
from gaevo.core.state import Stateful
from gaevo.models.calls import Call


class Model(Stateful, ABC):
    space: Space

    width: int
    """The most numbers that one network holds at once, for each row of inputs."""

    memory = 0
    """How many numbers a network carries from one step of an episode to the next."""

    takes_low_rank = False
    """Whether it can be given a `LowRank` in place of genomes."""

    largest_written_out = 0
    """The most weights of one layer that it may still write out for each individual."""

    shared_weights = 0
    """How many weights a block of individuals reads together, if it is the user's."""

    keeps_dtypes = False
    """Whether it has weights of 16 bits."""

    sizes: tuple[int | None, int | None] = (None, None)
    """The inputs and outputs that it was made for."""

    gives_probabilities = False
    """Whether it ends in a softmax."""

    form: Hashable = None
    """For one of gaevo's own: what is the same for two that run the same code."""

    probe_inputs: Sequence[dict[str, Any]] = ()
    """What a module of the user's is called with, once that is known."""

    @property
    def notices(self) -> list[str]:
        return []

    @property
    def can_compile(self) -> bool:
        return True

    @property
    def metadata(self) -> dict[str, Any]:
        """What it takes to make its champion again."""
        return {}

    def footprint(self, rows: int) -> int:
        """How many numbers the largest tensor of one network holds, on that many rows."""
        return max(self.width * rows, self.largest_written_out)

    def own_genome(self) -> Tensor | None:
        """The weights that it came with, if it is the user's."""
        return None

    def begin(self) -> None:
        """Called once the search has its start, and any fitness function has been tried."""
        return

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

    def apply(self, genomes: Any, call: Call) -> Any:
        """The same in PyTorch's usual order, with rows first: `[P, rows, outputs]`."""
        if call.keywords or not call.arguments or not isinstance(call.arguments[0], Tensor):
            raise GaevoError("this model takes one tensor, as in networks(x).")
        return self(genomes, call.arguments[0].mT).mT

    @contextmanager
    def lent(self, genome: Tensor) -> Iterator[nn.Module]:
        """`module` for one call of a fitness function, which may change it and the `genome`."""
        yield unwrapped(self.module(genome).eval())

    def step(self, genomes: Any, inputs: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """The outputs at one moment of an episode, and the memory `[P, self.memory, rows]` for the next."""
        return self(genomes, inputs), memory

    @abstractmethod
    def module(self, genome: Tensor) -> nn.Sequential:
        """One genome as an ordinary network on the CPU, from `[rows, inputs]` to `[rows, outputs]`."""

    def genome_of(self, champion: nn.Module) -> Tensor:
        """The genome of a `module`, around which there may be layers that have no parameters."""
        return evolving_weights(champion)


def evolving_weights(network: nn.Module) -> Tensor:
    return torch.cat([genes.detach().flatten() for genes in network.parameters() if genes.requires_grad])


def unwrapped(network: nn.Sequential) -> nn.Module:
    """A module that needs no layers around it is handed back as the class that it came as."""
    return network[0] if type(network) is nn.Sequential and len(network) == 1 else network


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
        alone: bool = False,
    ) -> Model:
        """`example` is a few rows of inputs, where they are not flat float32. With `raw`, nothing will be scaled.

        `hidden` is what `model.hidden=auto` stands for. With `alone`, only the user's code will call it.
        """
