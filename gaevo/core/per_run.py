"""A numeric setting that has another value in each of the runs that are stepped together."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor


class PerRun:
    """Stands in for a Python number. Its arithmetic is Python's, run by run, so it rounds as each run's does alone."""

    def __init__(self, values: Sequence[Any]) -> None:
        self.values = tuple(values)

    def __bool__(self) -> bool:
        if any(self.values) != all(self.values):
            raise TypeError("the runs' settings take them different ways")
        return all(self.values)

    @classmethod
    def __torch_function__(cls, *_: Any, **__: Any) -> Any:
        """Makes PyTorch accept it as an argument. The run axis takes the call from there."""
        return NotImplemented


def per_run(values: Sequence[Any]) -> Any:
    """The value itself, if it is the same in every run."""
    return values[0] if all(value == values[0] for value in values) else PerRun(values)


def _run_by_run(function: Callable[..., Any], is_reflected: bool = False) -> Callable[..., Any]:
    def method(self: PerRun, *others: Any) -> Any:
        if any(isinstance(other, Tensor) for other in others):
            return NotImplemented
        columns = [self.values, *(x.values if isinstance(x, PerRun) else [x] * len(self.values) for x in others)]
        return per_run(list(map(function, *reversed(columns) if is_reflected else columns)))

    return method


for _name in ("add", "sub", "mul", "truediv", "pow"):
    setattr(PerRun, f"__r{_name}__", _run_by_run(getattr(operator, _name), is_reflected=True))
for _name in ("add", "sub", "mul", "truediv", "pow", "neg", "eq", "ne", "lt", "le", "gt", "ge"):
    setattr(PerRun, f"__{_name}__", _run_by_run(getattr(operator, _name)))
for _function in (round, math.ceil):
    setattr(PerRun, f"__{_function.__name__}__", _run_by_run(_function))
