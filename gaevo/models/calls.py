"""A call of one of a module's methods, and the nests of tensors that go in and come out."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from copy import copy
from dataclasses import fields, is_dataclass
from typing import Any, NamedTuple, NoReturn

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_is_leaf

from gaevo.core.errors import GaevoError

Rebuild = Callable[[list[Any]], Any]


class Call(NamedTuple):
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]
    method: str = ""
    """A dotted path from the module, such as `generate`. If it is empty, the module itself is called."""
    shared: bool = True
    """Whether everyone has the same inputs. Otherwise each tensor has a leading axis of individuals."""

    @property
    def leaves(self) -> list[Any]:
        return flatten((self.arguments, self.keywords))[0]

    @property
    def tensors(self) -> list[Tensor]:
        return [leaf for leaf in self.leaves if torch.is_tensor(leaf)]

    @property
    def rows(self) -> int:
        """Each individual's: as many as the first tensor has. 0, if no tensor has any."""
        axis = 0 if self.shared else 1
        return next((x.shape[axis] for x in self.tensors if x.dim() > axis), 0)

    @property
    def have_rows(self) -> list[bool]:
        """Which of the `tensors` seem to have an entry for each row, unlike a mask that is the same for all."""
        axis, rows = 0 if self.shared else 1, self.rows
        return [x.shape[axis : axis + 1] == (rows,) for x in self.tensors]

    @property
    def form(self) -> Hashable:
        """What calls have in common if they can be made in the same way."""
        rows, axis = self.rows, 0 if self.shared else 1

        def form_of(leaf: Any) -> Any:
            if torch.is_tensor(leaf):  # An axis of length 1 shows nothing about how longer ones are used.
                return leaf.dtype, leaf.shape[axis : axis + 1] == (rows,), *(n == 1 for n in leaf.shape[axis + 1 :])
            if isinstance(leaf, int):
                return min(max(leaf, -1), 2)
            return leaf if isinstance(leaf, str) and rows else type(leaf)

        return self.method, self.shared, len(self.arguments), *self.keywords, *map(form_of, self.leaves)

    def with_tensors(self, tensors: list[Tensor]) -> "Call":
        leaves, rebuild = flatten((self.arguments, self.keywords))
        remaining = iter(tensors)
        arguments, keywords = rebuild([next(remaining) if torch.is_tensor(leaf) else leaf for leaf in leaves])
        return self._replace(arguments=arguments, keywords=keywords)

    def of_individual(self, index: int) -> "Call":
        """With copies of its inputs, since a module may change them."""
        return self.with_tensors([(x if self.shared else x[index]).clone() for x in self.tensors])


class LeftOut:
    """Stands in the outputs for an object, such as a cache, that cannot be laid out individual by individual."""

    def __init__(self, kind: str) -> None:
        self.kind = kind

    def __repr__(self) -> str:
        return f"<{self.kind}, left out>"

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "kind":
            raise AttributeError(name)
        return self.refuse()

    def refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise GaevoError(
            f"the model gave an object of type {self.kind}, but networks can return only tensors, alone or in tuples, "
            "lists, dicts and dataclasses. Use that object within a method of the model, or set problem.batched=false."
        )

    __call__ = __enter__ = __exit__ = __getitem__ = __iter__ = refuse


def flatten(nest: Any) -> tuple[list[Any], Rebuild]:
    """The leaves of PyTorch's nests and of dataclasses, and a way to put others in their places."""
    leaves: list[Any] = []

    def taken_apart(part: Any) -> Callable[[Iterator[Any]], Any]:
        if not (node := None if isinstance(part, Tensor) else _node(part)):
            leaves.append(part)
            return next
        makers = [taken_apart(child) for child in node[0]]
        return lambda remaining: node[1]([make(remaining) for make in makers])

    make = taken_apart(nest)
    return leaves, lambda others: make(iter(others))


def _node(nest: Any) -> tuple[Iterable[Any], Rebuild] | None:
    """Its children, and a way to make its like from others. The usual kinds come first, since PyTorch's way is slow."""
    if type(nest) in (tuple, list):
        return nest, type(nest)
    if type(nest) is dict:
        return nest.values(), lambda values: dict(zip(nest, values))
    if not tree_is_leaf(nest):
        children, structure = tree_flatten(nest, lambda part: part is not nest)
        return children, structure.unflatten
    if not is_dataclass(nest) or isinstance(nest, type):
        return None
    names = [field.name for field in fields(nest)]

    def rebuild(values: list[Any]) -> Any:
        made = copy(nest)
        for name, value in zip(names, values):
            object.__setattr__(made, name, value)  # It may be frozen.
        return made

    return [getattr(nest, name) for name in names], rebuild


def output_leaves(outputs: Any, device: torch.device) -> tuple[list[Any], Rebuild]:
    """`flatten`, with each leaf as a tensor, a string, None or `LeftOut`."""

    def plain(leaf: Any) -> Any:
        if isinstance(leaf, int | float | np.ndarray | np.number | np.bool_):
            return torch.as_tensor(leaf, device=device)
        return leaf if isinstance(leaf, Tensor | str | None) else LeftOut(type(leaf).__name__)

    leaves, rebuild = flatten(outputs)
    return [plain(leaf) for leaf in leaves], rebuild


def map_tensors(function: Callable[[Tensor], Tensor], nest: Any) -> Any:
    leaves, rebuild = flatten(nest)
    return rebuild([function(leaf) if torch.is_tensor(leaf) else leaf for leaf in leaves])
