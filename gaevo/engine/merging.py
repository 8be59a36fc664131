"""One problem or algorithm that stands for those of many runs, which differ only in their numbers."""

from collections.abc import Sequence
from copy import copy
from functools import partial
from typing import Any

import torch
from torch import Tensor

from gaevo.algorithms.base import Algorithm
from gaevo.core.per_run import per_run
from gaevo.core.run_axis import batched
from gaevo.operators.calling import Operator
from gaevo.problems.base import Problem


def merged(parts: Sequence[Any]) -> Any:
    """A copy of the first of the `parts`, in which each number or tensor that differs has a value for each run.

    What follows from shapes alone, such as a space or a model, is the first one's.
    """
    first = parts[0]
    if isinstance(first, Tensor):
        is_shared = all(part is first or torch.equal(part, first) for part in parts)
        return first if is_shared else batched(torch.stack(tuple(parts)))
    if isinstance(first, int | float):
        return per_run(parts)
    if type(first) in (list, tuple) and all(len(part) == len(first) for part in parts):
        return type(first)(merged(items) for items in zip(*parts))
    if isinstance(first, partial):
        keywords = {name: merged([part.keywords[name] for part in parts]) for name in first.keywords}
        return partial(first.func, *first.args, **keywords)
    if isinstance(first, Problem | Algorithm | Operator):
        whole = copy(first)
        for name in vars(first):
            if all(name in vars(part) for part in parts):  # Otherwise it is a cached property.
                vars(whole)[name] = merged([vars(part)[name] for part in parts])
        return whole
    return first


def floats_in(part: Any) -> int:
    """How many numbers `merged` may have to copy from it."""
    values = (x for value in vars(part).values() for x in (value if isinstance(value, tuple) else [value]))
    return sum(value.numel() for value in values if isinstance(value, Tensor))
