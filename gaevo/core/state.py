"""One way to remember, so that one checkpoint routine serves every part of a run."""

from collections.abc import Mapping
from typing import ClassVar

from torch import Tensor

State = dict[str, Tensor | float]


class MissingState(KeyError):
    """A checkpoint lacks this entry."""


class Stateful:
    """Names in `remembered` the attributes that outlive a generation: tensors, numbers or other `Stateful`s.

    A generation replaces such tensors and never writes into them. So a `state_dict`, which copies
    nothing, still describes the last generation when the next one fails halfway.
    """

    remembered: ClassVar[tuple[str, ...]] = ()

    optional: ClassVar[tuple[str, ...]] = ()
    """Those that a stored run may lack. They then keep their starting values."""

    def state_dict(self, prefix: str = "") -> State:
        state: State = {}
        for name in self.remembered:
            value = getattr(self, name)
            if isinstance(value, Stateful):
                state |= value.state_dict(f"{prefix}{name}.")
            else:
                state[prefix + name] = value
        return state

    def paths(self, prefix: str = "") -> list[str]:
        """The dotted attribute name of everything that is `remembered`, which is also its key in `state_dict`."""
        values = {name: getattr(self, name) for name in self.remembered}
        return [
            path
            for name, value in values.items()
            for path in (value.paths(f"{prefix}{name}.") if isinstance(value, Stateful) else [prefix + name])
        ]

    def load_state_dict(self, state: Mapping[str, Tensor | float], prefix: str = "") -> None:
        for name in self.remembered:
            current = getattr(self, name)
            if isinstance(current, Stateful):
                current.load_state_dict(state, f"{prefix}{name}.")
                continue
            if prefix + name not in state:
                if name in self.optional:
                    continue
                raise MissingState(prefix + name)
            value = state[prefix + name]
            if isinstance(value, Tensor):
                value = value.to(current.device, copy=True) if isinstance(current, Tensor) else value.item()
            setattr(self, name, value)


def on_cpu(state: State) -> State:
    return {name: value.cpu() if isinstance(value, Tensor) else value for name, value in state.items()}
