"""The one working copy of a user's module, which takes one set of weights after another."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from operator import attrgetter, is_
from typing import Any

import torch
from torch import Tensor, nn

from gaevo.core.low_rank import Change, Individuals, views_of
from gaevo.core.space import Space
from gaevo.models.calls import Call
from gaevo.models.copies import NARROW, writes_into_itself


class Host:
    """Its `genes` have no values, except while it holds someone's."""

    def __init__(self, network: nn.Module, space: Space) -> None:
        self.network, self.space = network, space
        self.names = [segment.name for segment in space.segments]
        self.genes = [network.get_parameter(name) for name in self.names]
        numbers = {id(parameter): n for n, parameter in enumerate(self.genes)}
        self.places = [
            (layer, name, numbers[id(parameter)])
            for layer in network.modules()
            for name, parameter in layer.named_parameters(recurse=False, remove_duplicate=False)
            if id(parameter) in numbers
        ]
        """Where each of the genes is in the module. A tied one has several places."""
        self.changes_weights = not space.is_large or any(writes_into_itself(layer) for layer, *_ in self.places)
        """Whether it must be given a copy of a genome. For a large one, the trial may find that out."""
        self.caches: dict[tuple[nn.Module, str], tuple[Any, ...]] = {}
        """The attributes that calls have been seen to change, each with its first value if it had one."""

    def run(self, call: Call) -> Any:
        method = attrgetter(call.method)(self.network) if call.method else self.network
        return method(*call.arguments, **call.keywords)

    def weights(self, genome: Tensor) -> list[Tensor]:
        return [view[0] for view in self.space.views(genome[None])]

    def views(self, individuals: Individuals) -> list[Tensor | Change]:
        """In each parameter's dtype. Under autocast, matrices stay in the narrower one that they come in."""

        def cast(view: Tensor | Change, dtype: torch.dtype) -> Tensor | Change:
            if isinstance(view, Tensor):
                return view.to(dtype)
            stays = view.left.dtype == dtype or (view.left.dtype in NARROW and dtype not in NARROW)
            return view if stays else Change(view.centre.to(dtype), view.left.to(dtype), view.right.to(dtype), {})

        return [cast(view, x.dtype) for view, x in zip(views_of(individuals, self.space), self.genes)]

    @contextmanager
    def standing_in(self, weights: Sequence[Tensor]) -> Iterator[None]:
        """The module finds these `weights` in place of its parameters, and afterwards has nothing cached from them."""
        try:
            self._place(weights)
            yield
        finally:
            self._place(self.genes)
            self._empty_caches()

    @contextmanager
    def holding(self, genome: Tensor) -> Iterator[None]:
        """The parameters themselves have these values too, for code that has kept hold of them."""
        before = [parameter.data for parameter in self.genes]
        try:
            for parameter, values in zip(self.genes, self.weights(genome)):
                parameter.data = values.to(parameter.dtype)
            with self.standing_in([parameter.data for parameter in self.genes]):
                yield
        finally:
            for parameter, data in zip(self.genes, before):
                parameter.data = data

    @contextmanager
    def finding_caches(self) -> Iterator[None]:
        """Whatever attributes are changed in this are put back, then and after every later call."""
        before = {layer: {name: _shallow(x) for name, x in vars(layer).items()} for layer in self.network.modules()}
        try:
            yield
        finally:
            for layer, old in before.items():
                for name in old.keys() | vars(layer).keys():
                    if not (name in old and name in vars(layer) and _are_same(old[name], vars(layer)[name])):
                        self.caches.setdefault((layer, name), (old[name],) if name in old else ())
            self._empty_caches()

    def _place(self, weights: Sequence[Any]) -> None:
        for layer, name, number in self.places:
            layer._parameters[name] = weights[number]

    def _empty_caches(self) -> None:
        for (layer, name), first in self.caches.items():
            vars(layer).pop(name, None)
            if first:
                vars(layer)[name] = _shallow(first[0])


def _shallow(value: Any) -> Any:
    return copy(value) if isinstance(value, dict | list) else value


def _are_same(old: Any, new: Any) -> bool:
    if type(old) is not type(new) or not isinstance(old, dict | list):
        return old is new
    return len(old) == len(new) and all(map(is_, *(x.values() if isinstance(x, dict) else x for x in (old, new))))
