"""The networks that a fitness function is given, watched for outputs that are not finite."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_forward_hook
from torch.utils._pytree import tree_leaves, tree_map_only

from gaevo.core.tracing import is_readable
from gaevo.core.users_code import Mode
from gaevo.models.base import Model
from gaevo.models.probe import Inputs, describe


class Networks:
    """What a batched fitness function is given when there is a model: `len(self)` networks, called as one."""

    def __init__(self, model: Model, genomes: Tensor, dtype: torch.dtype) -> None:
        self.model, self.genomes, self.dtype = model, genomes, dtype
        self.rows = 1  # The most that it has been given.
        self.broken: Tensor | None = None  # Which of them have given outputs that are not finite.

    def __len__(self) -> int:
        return len(self.genomes)

    def __call__(self, *inputs: Tensor) -> Any:
        """Every network on the same `[rows, ...]`. The outputs are `[P, rows, ...]`."""
        self.rows = max(self.rows, len(inputs[0]))
        return self._apply(inputs, shared=True)

    def each(self, *inputs: Tensor) -> Any:
        """Each network on its own rows of `[P, rows, ...]`."""
        self.rows = max(self.rows, inputs[0].shape[1])
        return self._apply(inputs, shared=False)

    def _apply(self, inputs: tuple[Tensor, ...], shared: bool) -> Any:
        given = [x.to(self.genomes.device, torch.float32 if x.is_floating_point() else None) for x in inputs]
        mode = Mode(torch.is_grad_enabled() and any(x.requires_grad for x in given), torch.float32)
        outputs = mode.call(self.model.apply, self.genomes, *given, shared=shared)
        if (broken := _not_finite(outputs, len(self))) is not None:
            excused = _not_finite(given, 1 if shared else len(self))
            broken = broken if excused is None else broken & ~excused
            self.broken = broken if self.broken is None else self.broken | broken
        if self.dtype == torch.float32:
            return outputs
        return tree_map_only(Tensor, lambda x: x.to(self.dtype) if x.is_floating_point() else x, outputs)


@dataclass
class Watch:
    inputs: Inputs | None = None
    """Of the module's first call."""

    broken: bool = False
    """Whether its outputs were ever not finite, though its inputs were."""


@contextmanager
def watching(module: nn.Module) -> Iterator[Watch]:
    """By a global hook, since one on the module would keep the user from pickling or scripting it."""
    watch = Watch()

    def look(called: nn.Module, inputs: tuple[Any, ...], outputs: Any) -> None:
        if called is module:
            with suppress(RuntimeError):  # Under `vmap` there are no values to look at.
                watch.broken |= bool(_not_finite(outputs, 1)) and not _not_finite(inputs, 1)
                watch.inputs = describe(inputs) if watch.inputs is None else watch.inputs

    with register_module_forward_hook(look):
        yield watch


def _not_finite(tensors: Any, count: int) -> Tensor | None:
    """`[count]`: whether that share of the `tensors` has a NaN or an infinity. None, if it is known that none has."""
    marks = None
    for tensor in [tensors] if isinstance(tensors, Tensor) else tree_leaves(tensors):
        if not isinstance(tensor, Tensor) or not tensor.is_floating_point():
            continue
        if is_readable(tensor) and math.isfinite(tensor.sum(dtype=torch.float32).item()):
            continue  # There it costs nothing to look.
        own = ~tensor.isfinite().reshape(count, -1).all(1)
        marks = own if marks is None else marks | own
    return marks
