"""One way to remember, so that one checkpoint routine serves every part of a run."""

from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor

from gaevo.core.run_axis import mapped
from gaevo.core.space import LARGE

Entries = dict[str, Tensor | float]
"""Tensors and numbers by dotted name, as a checkpoint holds them."""

LEAVES = (Tensor, int, float)


class Stateful:
    """Names in `remembered` the attributes that a checkpoint keeps.

    Each is a tensor, a number, a dict of tensors, a `NamedTuple` of those, or another `Stateful`. They are replaced
    and never written into, so a `state_dict`, which copies nothing, goes on describing the moment that it was made.
    """

    remembered: ClassVar[tuple[str, ...]] = ()

    def state_dict(self, prefix: str = "") -> Entries:
        return flatten({name: getattr(self, name) for name in self.remembered}, prefix)

    def load_state_dict(self, entries: Mapping[str, Tensor | float], device: torch.device, prefix: str = "") -> None:
        """Whatever the `entries` lack, as those of an earlier release may, keeps its starting value."""
        for name in self.remembered:
            setattr(self, name, restored(getattr(self, name), entries, device, prefix + name))


def flatten(values: Mapping[str, Any], prefix: str = "") -> Entries:
    entries: Entries = {}
    for name, value in values.items():
        if isinstance(value, LEAVES):
            entries[prefix + name] = value
        elif isinstance(value, Stateful):
            entries |= value.state_dict(f"{prefix}{name}.")
        elif value is not None:
            entries |= flatten(value if isinstance(value, dict) else value._asdict(), f"{prefix}{name}.")
    return entries


def restored(value: Any, entries: Mapping[str, Tensor | float], device: torch.device, name: str) -> Any:
    """`value` as it was when it was stored under `name`."""
    if isinstance(value, Stateful):
        value.load_state_dict(entries, device, f"{name}.")
        return value
    if isinstance(value, dict):
        inside = {key: entry for key, entry in entries.items() if key.startswith(f"{name}.")}
        return {key[len(name) + 1 :]: _on(device, torch.as_tensor(entry)) for key, entry in inside.items()}
    if isinstance(value, tuple):
        fields: Any = value
        return type(fields)(*(restored(x, entries, device, f"{name}.{key}") for key, x in fields._asdict().items()))
    if name not in entries or not isinstance(entry := entries[name], Tensor):
        return entries.get(name, value)
    return _on(value.device, entry) if isinstance(value, Tensor) else entry.item()


def _on(device: torch.device, tensor: Tensor) -> Tensor:
    return tensor.to(device, copy=tensor.numel() <= LARGE)


def on_cpu(entries: Mapping[str, Tensor | float]) -> Entries:
    return {name: value.cpu() if isinstance(value, Tensor) else value for name, value in entries.items()}


def shapes_of(state: Any) -> tuple[Any, ...]:
    """The name, shape and dtype of each tensor in a `NamedTuple`."""
    return tuple((name, x.shape, x.dtype) for name, x in sorted(flatten(state._asdict()).items()) if torch.is_tensor(x))


def are_identical(nest: Any, other: Any) -> bool:
    """Whether their tensors hold the same numbers. NaN equals NaN."""
    verdicts: list[bool] = []
    mapped(lambda a, b: verdicts.append(a.shape == b.shape and a.allclose(b, 0, 0, equal_nan=True)), nest, other)
    return all(verdicts)
