"""The networks that a fitness function is given, watched for outputs that are not finite."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_forward_hook

from gaevo.core.errors import GaevoError
from gaevo.core.low_rank import Change, Individuals, LowRank, views_of
from gaevo.core.tracing import is_readable
from gaevo.core.users_code import Mode
from gaevo.models.base import Model
from gaevo.models.calls import Call, LeftOut, flatten, map_tensors
from gaevo.models.copies import converted
from gaevo.models.probe import Inputs, describe
from gaevo.models.user_module import UserModule


@dataclass
class Block:
    """The `individuals` that one call of a fitness function scores, and what became of them."""

    model: Model
    individuals: Individuals
    dtype: torch.dtype
    """That of the outputs which the function gets."""
    rows: int = 1
    """The most that they have been given."""
    broken: Tensor | None = None
    """Which of them have given outputs that are not finite."""

    def answer(self, call: Call) -> Any:
        count, individuals = len(self.individuals), self.individuals
        for leaf in call.leaves:
            if isinstance(leaf, LeftOut):
                leaf.refuse()
            if not call.shared and torch.is_tensor(leaf) and leaf.shape[:1] != (count,):
                raise GaevoError(
                    f"networks.each takes tensors of shape [{count}, rows, ...], with rows for each of the {count} "
                    f"networks, and not {list(leaf.shape)}."
                )
        given = [converted(x, self.model.space.device, self.model.keeps_dtypes) for x in call.tensors]
        call = call.with_tensors(given)
        self.rows, needs_gradients = max(self.rows, call.rows), any(x.requires_grad for x in given)
        if needs_gradients and isinstance(individuals, LowRank) and individuals.centre.is_inference():
            individuals = LowRank(individuals.space, individuals.rank, individuals.centre.clone(), individuals.factors)
        mode = Mode(torch.is_grad_enabled() and needs_gradients, torch.float32)
        outputs = mode.call(self.model.apply, individuals, call)
        if (broken := _not_finite(outputs, count)) is not None:
            excused = _not_finite(given, 1 if call.shared else count)
            broken = broken if excused is None else broken & ~excused
            self.broken = broken if self.broken is None else self.broken | broken
        if self.dtype == torch.float32:
            return outputs
        return map_tensors(lambda x: x.to(self.dtype) if x.is_floating_point() else x, outputs)


class Networks:
    """What a batched fitness function is given when there is a model: `len(self)` networks, used as one module.

    `networks(x)` and `networks.method(x)` run them all on the same `[rows, ...]`, and each tensor that comes back is
    `[P, rows, ...]`. Its own attributes begin with an underscore, so as to hide none of the module's.
    """

    def __init__(self, block: Block, path: str = "", shared: bool = True) -> None:
        self._block, self._path, self._shared = block, path, shared

    def __len__(self) -> int:
        return len(self._block.individuals)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._block.answer(Call(arguments, keywords, self._path, self._shared))

    @property
    def each(self) -> "Networks":
        """The same, but each network is run on its own rows of `[P, rows, ...]`."""
        return Networks(self._block, self._path, shared=False)

    def __getattr__(self, name: str) -> Any:
        """A method or a layer of all of them, an evolving weight as `[P, ...]`, or else what the module has."""
        model, path = vars(self).get("_block") and self._block.model, f"{vars(self).get('_path')}.{name}".lstrip(".")
        if name.startswith("_") or not isinstance(model, UserModule):
            raise AttributeError(f"networks has no {name}. Call it as networks(x) or networks.each(x).")
        value = attrgetter(path)(model.network)
        if hasattr(nn.Module, name) and name != "forward" and callable(value):
            raise GaevoError(
                f"networks is {len(self)} networks at once, and has no {name}(). It is in eval mode and on the run's "
                "device already. To be given one ordinary module at a time, set problem.batched=false."
            )
        for parameter, view in zip(model.host.genes, self._views() if torch.is_tensor(value) else ()):
            if value is parameter:
                return view.written_out() if isinstance(view, Change) else view.clone()
        if torch.is_tensor(value):
            return value.detach().clone()
        return Networks(self._block, path, self._shared) if callable(value) else value

    def __getitem__(self, key: int | str) -> Any:
        """A layer of a list of layers. `networks[0]` itself could be taken for the first network."""
        if not self._path or not isinstance(model := self._block.model, UserModule):
            raise GaevoError(
                'networks cannot be indexed or looped over. For a layer of a Sequential, use getattr(networks, "0"); '
                "to be given one network at a time, set problem.batched=false."
            )
        layers = model.network.get_submodule(self._path)
        wanted = layers[key]  # type: ignore[index]
        return getattr(self, next(name for name, layer in layers.named_children() if layer is wanted))

    def _views(self) -> list[Tensor | Change]:
        return views_of(self._block.individuals, self._block.model.space)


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
                watch.inputs = describe(inputs, {}) if watch.inputs is None else watch.inputs

    with register_module_forward_hook(look):
        yield watch


def _not_finite(tensors: Any, count: int) -> Tensor | None:
    """`[count]`: whether that share of the `tensors` has a NaN or an infinity. None, if it is known that none has."""
    marks = None
    for tensor in flatten(tensors)[0]:
        if not isinstance(tensor, Tensor) or not tensor.is_floating_point():
            continue
        if is_readable(tensor) and math.isfinite(tensor.sum(dtype=torch.float32).item()):
            continue  # There it costs nothing to look.
        own = ~tensor.isfinite().reshape(count, -1).all(1)
        marks = own if marks is None else marks | own
    return marks
