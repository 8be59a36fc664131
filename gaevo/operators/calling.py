"""How operators are called: each is handed what its signature asks for, and a user's own is checked."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor

from gaevo.core.errors import GaevoError
from gaevo.core.offspring import Offspring
from gaevo.core.space import Space
from gaevo.core.users_code import as_alone
from gaevo.settings.parts import supply


def operator(setting: str, part: "partial[Any]", context: Mapping[str, Any]) -> Callable[..., Any]:
    """`part` with its context filled in. `setting` is its place in the settings, and says what it returns."""
    function = supply(part, context)
    if getattr(part.func, "__module__", "").startswith("gaevo.operators."):
        return function
    own, space = as_alone(function), context["space"]

    def checked(*arguments: Any, **inherited: Any) -> Any:
        count = arguments[-1] if isinstance(arguments[-1], int) else len(arguments[-1])
        # A user's function gets plain tensors of its own, to do with as it likes.
        tensors = [a[:] if isinstance(a, Offspring) else a.clone() if torch.is_tensor(a) else a for a in arguments]
        return _conforming(setting, own(*tensors, **inherited), count, space)

    return checked


def _conforming(setting: str, result: object, count: int, space: Space) -> Tensor:
    selects = setting.endswith("selection")
    shape = (count,) if selects else (count, space.size)
    if isinstance(result, Tensor) and result.shape == shape and not (selects and result.is_floating_point()):
        return result.detach().to(space.device, torch.int64 if selects else torch.float32)
    wanted = f"a tensor of {'indices' if selects else 'genomes'} of shape {list(shape)}"
    came = f"{result.dtype} of shape {list(result.shape)}" if isinstance(result, Tensor) else type(result)
    raise GaevoError(f"{setting} must return {wanted}, but it returned {came}.")
