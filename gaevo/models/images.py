"""Convolutional networks under `vmap` on a CPU, with everyone's channels side by side and last in memory.

Left to itself, `vmap` adds the bias in a pass of its own, and copies the images into an order in which pooling is
several times slower.
"""

from collections.abc import Callable
from itertools import starmap
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch._C._functorch import _add_batch_dim, _unwrap_batched, current_level, is_batchedtensor
from torch.overrides import TorchFunctionMode

from gaevo.models.varied import Varied, has_few_positions, values_of

POOLS = {F.max_pool2d, F.avg_pool2d, F.adaptive_avg_pool2d}


class ChannelsLast(TorchFunctionMode):
    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        keywords = keywords or {}
        if function is Tensor.view and len(arguments) > 1 and not isinstance(arguments[1], torch.dtype):
            is_reordered = arguments[0].dim() == 4 and not arguments[0].is_contiguous()
            function = Tensor.reshape if is_reordered else function
        if not (arguments and type(images := arguments[0]) is Tensor and images.dim() == 4):
            return function(*arguments, **keywords)
        if function in POOLS and is_batchedtensor(images):
            return _side_by_side(lambda x, count: function(x, *arguments[1:], **keywords), images)
        if function is F.conv2d and len(arguments) == 7 and isinstance(weight := arguments[1], Varied):
            bias, stride, padding, dilation, groups = arguments[2:]
            if groups == 1 and not has_few_positions(images, weight):

                def convolve(x: Tensor, count: int, weights: Tensor, biases: Tensor | None) -> Tensor:
                    return F.conv2d(x, weights, biases, stride, padding, dilation, count)

                return _side_by_side(convolve, images, values_of(weight)[0], bias)
        return function(*arguments, **keywords)


def _side_by_side(function: Callable[..., Tensor], *operands: Any) -> Tensor:
    """`function(images, count, *weights)`, where `images` has the channels of that many, and `weights` everyone's."""
    level = current_level()
    plain: list[Any] = [(None, None) if operand is None else _unwrap_batched(operand, level) for operand in operands]
    individuals = next(tensor.shape[axis] for tensor, axis in plain if axis is not None)

    def joined(tensor: Any, axis: int | None) -> Tensor | None:
        if axis is None:
            return None if tensor is None else torch.cat([tensor] * individuals)
        return tensor.movedim(axis, 0).flatten(0, 1)

    (images, axis), *weights = plain
    images = (images if axis is None else images.movedim(axis, 1).flatten(1, 2)).permute(0, 2, 3, 1)
    images = images.flatten().view(images.shape)  # With one channel, `contiguous` would leave the strides as they are.
    outputs = function(images.permute(0, 3, 1, 2), 1 if axis is None else individuals, *starmap(joined, weights))
    return _add_batch_dim(outputs.unflatten(1, (individuals, -1)), 1, level)
