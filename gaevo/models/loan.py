"""One copy of a user's module, on the CPU, that a fitness function is given again and again."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn

from gaevo.models.copies import sharing, tensors_of
from gaevo.models.host import Host


class Loan:
    """Whatever the function did to it is undone before the next time, so no individual's score depends on another's."""

    def __init__(self, host: Host) -> None:
        self.host, self.module = host, sharing(host.network)
        self.genes = [self.module.get_parameter(name) for name in host.names]
        evolving = set(map(id, self.genes))
        self.others = [
            (tensor, tensor.data, torch.empty_like(tensor, device="cpu"))
            for tensor in tensors_of(self.module)
            if id(tensor) not in evolving
        ]
        """Each frozen weight or buffer, its values, and the memory in which the function gets them."""
        self.layers = [*self.module.modules()]
        self.itself = {id(part): part for part in (*self.layers, *tensors_of(self.module))}
        self.attributes = self._fresh([vars(layer) for layer in self.layers])

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker makes its own, since identities do not survive pickling."""
        return Loan, (self.host,)

    @contextmanager
    def of(self, weights: Sequence[Tensor]) -> Iterator[nn.Module]:
        """The module with these `weights`, which the function may overwrite."""
        for layer, attributes in zip(self.layers, self._fresh(self.attributes)):
            vars(layer).clear()
            vars(layer).update(attributes)
        for genes, values, like in zip(self.genes, weights, self.host.genes):
            genes.data, genes.grad, genes.requires_grad = values.to("cpu", like.dtype), None, True
        for tensor, values, memory in self.others:
            tensor.data, tensor.grad, tensor.requires_grad = memory.copy_(values), None, False
        try:
            yield self.module
        finally:
            for genes in self.genes:
                genes.data, genes.grad = genes.new_empty(0), None

    def _fresh(self, attributes: list[dict[str, Any]]) -> list[dict[str, Any]]:
        memo = dict(self.itself)

        def copy(value: Any) -> Any:  # Most are empty tables of hooks, on which `deepcopy` is slow.
            return value.copy() if isinstance(value, dict | set) and not value else deepcopy(value, memo)

        return [{name: copy(value) for name, value in own.items()} for own in attributes]
