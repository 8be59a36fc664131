"""Copies of a user's module that share its weights until they need their own."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn

from gaevo.core.errors import GaevoError

NARROW = (torch.bfloat16, torch.float16)


def tensors_of(module: nn.Module) -> list[Tensor]:
    return [*module.parameters(), *module.buffers()]


def sharing[Module: nn.Module](module: Module) -> Module:
    """A copy with parameters and buffers of its own, whose `data` is still the module's."""
    memo: dict[int, Any] = {
        id(x): nn.Parameter(x.data, x.requires_grad) if type(x) is nn.Parameter else x.data
        for x in tensors_of(module)
        if type(x) in (nn.Parameter, Tensor)
    }
    for tensor in tensors_of(module):
        if id(tensor) in memo:
            vars(memo[id(tensor)]).update(vars(tensor))
    return deepcopy(module, memo)


def separate(module: nn.Module) -> None:
    """Give each of its tensors memory of its own."""
    for tensor in tensors_of(module):
        tensor.data = tensor.data.clone()


def convert(tensor: Tensor, device: torch.device, keeps_dtype: bool) -> None:
    """In place, but with new memory if it changes. Real numbers become float32, unless they keep a narrower dtype."""
    stays = not tensor.is_floating_point() or (keeps_dtype and tensor.dtype in NARROW)
    tensor.data = tensor.data.to(device, tensor.dtype if stays else torch.float32)


class Slots:
    """The places in a module where the parameters of these `names` are. A tied one has several."""

    def __init__(self, module: nn.Module, names: Sequence[str]) -> None:
        self.parameters = [module.get_parameter(name) for name in names]
        numbers = {id(parameter): n for n, parameter in enumerate(self.parameters)}
        self.places = [
            (layer, name, numbers[id(parameter)])
            for layer in module.modules()
            for name, parameter in layer.named_parameters(recurse=False, remove_duplicate=False)
            if id(parameter) in numbers
        ]

    @contextmanager
    def standing_in(self, weights: Sequence[Tensor]) -> Iterator[None]:
        """The module finds these `weights` in place of its parameters."""
        try:
            self._place(weights)
            yield
        finally:
            self._place(self.parameters)

    @contextmanager
    def holding(self, weights: Sequence[Tensor]) -> Iterator[None]:
        """The parameters themselves have these values too, for code that has kept hold of them."""
        before = [parameter.data for parameter in self.parameters]
        try:
            for parameter, values in zip(self.parameters, weights):
                parameter.data = values.to(parameter.dtype)
            with self.standing_in([parameter.data for parameter in self.parameters]):
                yield
        finally:
            for parameter, data in zip(self.parameters, before):
                parameter.data = data

    def _place(self, weights: Sequence[Any]) -> None:
        for layer, name, number in self.places:
            layer._parameters[name] = weights[number]


class Loan:
    """One copy of a module, on the CPU, that a function is given again and again.

    Whatever the function did to it is undone before the next time, so no individual's score depends on another's.
    """

    def __init__(self, module: nn.Module, names: Sequence[str], shares_frozen: bool) -> None:
        self.module = sharing(module)
        self.genes = [self.module.get_parameter(name) for name in names]
        self.dtypes = [genes.dtype for genes in self.genes]
        evolving, self.others = set(map(id, self.genes)), []
        for tensor in tensors_of(self.module):
            if id(tensor) not in evolving:
                self.others.append((tensor, tensor.data.cpu(), shares_frozen and isinstance(tensor, nn.Parameter)))
        self.layers = [*self.module.modules()]
        self.itself = {id(part): part for part in (*self.module.modules(), *tensors_of(self.module))}
        self.attributes = self._fresh([vars(layer) for layer in self.layers])

    @contextmanager
    def of(self, weights: Sequence[Tensor]) -> Iterator[nn.Module]:
        """The module with these `weights`, which the function may overwrite."""
        for layer, attributes in zip(self.layers, self._fresh(self.attributes)):
            vars(layer).clear()
            vars(layer).update(attributes)
        for genes, values, dtype in zip(self.genes, weights, self.dtypes):
            genes.data, genes.grad, genes.requires_grad = values.to("cpu", dtype), None, True
        for tensor, data, is_shared in self.others:
            tensor.data, tensor.grad, tensor.requires_grad = data if is_shared else data.clone(), None, False
        versions = self._versions()
        try:
            yield self.module
        finally:
            for genes in self.genes:
                genes.data, genes.grad = genes.new_empty(0), None
        if self._versions() != versions:
            raise GaevoError(
                "the fitness has changed frozen weights in place. They are shared with your own module, which now "
                "has the change too. Let the fitness work on a copy.deepcopy of the module that it is given."
            )

    def _versions(self) -> list[int]:
        return [tensor._version for tensor, _, is_shared in self.others if is_shared]

    def _fresh(self, attributes: list[dict[str, Any]]) -> list[dict[str, Any]]:
        memo = dict(self.itself)

        def copy(value: Any) -> Any:  # Most are empty tables of hooks, on which `deepcopy` is slow.
            return value.copy() if isinstance(value, dict | set) and not value else deepcopy(value, memo)

        return [{name: copy(value) for name, value in own.items()} for own in attributes]
