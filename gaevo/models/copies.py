"""Copies of a user's module that share its weights until they need their own."""

from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn

NARROW = (torch.bfloat16, torch.float16)


def tensors_of(module: nn.Module) -> list[Tensor]:
    return [*module.parameters(), *module.buffers()]


def sharing[Module: nn.Module](module: Module) -> Module:
    """A copy with parameters and buffers of its own, whose `data` is still the module's, unless it is written into."""
    written = {id(x) for layer in module.modules() if writes_into_itself(layer) for x in layer.parameters(False)}
    memo: dict[int, Any] = {}
    for tensor in tensors_of(module):
        if type(tensor) in (nn.Parameter, Tensor) and id(tensor) not in written:
            memo[id(tensor)] = (
                tensor.data if type(tensor) is Tensor else nn.Parameter(tensor.data, tensor.requires_grad)
            )
            vars(memo[id(tensor)]).update(vars(tensor))
    return deepcopy(module, memo)


def writes_into_itself(layer: nn.Module) -> bool:
    """As an embedding with `max_norm` does, or an adapter that merges its weights in `eval`."""
    return getattr(layer, "max_norm", None) is not None or type(layer).train is not nn.Module.train


def separate(module: nn.Module) -> None:
    """Give each of its tensors memory of its own."""
    for tensor in tensors_of(module):
        tensor.data = tensor.data.clone()


def converted(tensor: Tensor, device: torch.device, keeps_dtype: bool) -> Tensor:
    """The tensor on that device. Real numbers become float32, unless they keep a narrower dtype."""
    stays = not tensor.is_floating_point() or (keeps_dtype and tensor.dtype in NARROW)
    return tensor.to(device, tensor.dtype if stays else torch.float32)
