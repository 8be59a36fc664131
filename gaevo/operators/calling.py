"""How operators are called: each is handed what its signature asks for, and a user's own is checked."""

from typing import Any

import torch
from torch import Tensor

from gaevo.core.draws import Draws
from gaevo.core.errors import GaevoError
from gaevo.core.noise import Noise
from gaevo.core.offspring import Offspring
from gaevo.core.space import Space
from gaevo.core.users_code import as_alone
from gaevo.settings.kinds import Part
from gaevo.settings.parts import dotted_name, supply, wanted
from gaevo.settings.registry import builtin_targets

OFFERED = ("draws", "noise", "generator", "select", "strengths")


class Operator:
    """`setting` is the operator's place in the settings, and says what it returns."""

    def __init__(self, setting: str, part: Part, space: Space, shared_noise: bool = True) -> None:
        self.setting, self.space, self.shared_noise = setting, space, shared_noise
        self.wanted = wanted(part, OFFERED)
        self.is_builtin = dotted_name(part) in builtin_targets()
        function = supply(part, {"space": space})
        self.function = function if self.is_builtin else as_alone(function)

    def __call__(self, *arguments: Any, draws: Draws, **offered: Any) -> Any:
        offered |= {"draws": draws, "noise": Noise(self.space.size, draws, self.shared_noise)}
        if "generator" in self.wanted:
            offered["generator"] = draws.generator(self.space.device)
        keywords = {name: offered[name] for name in self.wanted if name in offered}
        if self.is_builtin:
            return self.function(*arguments, **keywords)
        count = arguments[-1] if isinstance(arguments[-1], int) else len(arguments[-1])
        # A user's function gets plain tensors of its own, to do with as it likes.
        tensors = [a[:] if isinstance(a, Offspring) else a.clone() if torch.is_tensor(a) else a for a in arguments]
        return self._conforming(self.function(*tensors, **keywords), count)

    def _conforming(self, result: object, count: int) -> Tensor:
        selects = self.setting.endswith("selection")
        shape = (count,) if selects else (count, self.space.size)
        if isinstance(result, Tensor) and result.shape == shape and not (selects and result.is_floating_point()):
            return result.detach().to(self.space.device, torch.int64 if selects else self.space.dtype)
        wanted = f"a tensor of {'indices' if selects else 'genomes'} of shape {list(shape)}"
        came = f"{result.dtype} of shape {list(result.shape)}" if isinstance(result, Tensor) else type(result)
        raise GaevoError(f"{self.setting} must return {wanted}, but it returned {came}.")
