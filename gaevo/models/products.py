"""One layer of every network at once, by whichever product suits its shape."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from gaevo.core.low_rank import Change
from gaevo.core.tracing import is_compiling, materialised

TINY = 64  # Weights in a layer for which calling a matrix library costs more than the arithmetic.
WRITTEN_OUT = 48  # Inputs to a unit, up to which the compiler's own sums are faster than a matrix library.
WRITTEN_OUT_ON_GPU = 16
FEW_ROWS = 16  # Of an individual's own, which are too few for a product to themselves.
MANY_PRODUCTS = 2**22  # Multiplications that repay oneDNN's time to set up.


def affine(weight: Tensor | Change, bias: Tensor | None, inputs: Tensor) -> Tensor:
    """`[P, outputs, rows]` from `weight` `[P, outputs, inputs]` and `bias` `[P, outputs]`.

    `inputs` are shared, `[inputs, rows]`, or each network's own, `[P, inputs, rows]`.
    """
    if isinstance(weight, Change):
        return _low_rank_affine(weight, bias, inputs)
    count, outputs, fan_in = weight.shape
    inputs = inputs if inputs.dtype == weight.dtype else inputs.to(weight.dtype)
    if is_compiling() and fan_in <= (WRITTEN_OUT if weight.is_cpu else WRITTEN_OUT_ON_GPU):
        inputs = materialised(inputs)
        terms = [weight[:, :, k, None] * inputs[..., k, None, :] for k in range(fan_in)]
        return sum(terms[1:], terms[0] if bias is None else terms[0] + bias.unsqueeze(2))
    shared, rows = inputs.dim() == 2, inputs.shape[-1]
    if shared and weight.is_cpu and fan_in >= 16 and weight.numel() * rows >= MANY_PRODUCTS:
        # A 1×1 convolution is the same product, but by oneDNN, which on AMD processors is twice as fast.
        product = F.conv2d(weight[:, None].permute(0, 3, 1, 2), inputs.T[:, :, None, None])[:, :, 0].mT
        return product if bias is None else product.add_(bias.unsqueeze(2))
    if shared and bias is not None and outputs * fan_in <= TINY and rows < 32:  # One call, not one for each network.
        return torch.addmm(bias.reshape(-1, 1), weight.reshape(-1, fan_in), inputs).view(count, outputs, rows)
    inputs = inputs.expand(count, -1, -1) if shared else inputs
    if bias is not None and is_compiling() and not weight.is_cpu:  # The sum is fused with what follows.
        return torch.bmm(weight, inputs) + bias.unsqueeze(2)
    return torch.bmm(weight, inputs) if bias is None else torch.baddbmm(bias.unsqueeze(2), weight, inputs)


def unit_by_unit(weight: Tensor, bias: Tensor | None, units: Sequence[Tensor]) -> list[Tensor]:
    """`affine` with a tensor `[P, rows]` for each unit. Compiled, a whole small network becomes one loop."""
    totals = []
    for output in range(weight.shape[1]):
        terms = [weight[:, output, k, None] * unit for k, unit in enumerate(units)]
        totals.append(sum(terms[1:], terms[0] if bias is None else terms[0] + bias[:, output, None]))
    return totals


def plus_product(total: Tensor, left: Tensor, right: Tensor) -> Tensor:
    """`total + left @ right`. Where the rank is 1, that is one pass with no matrix library."""
    return torch.addcmul(total, left, right) if left.shape[-1] == 1 else (left @ right).add_(total)


def _low_rank_affine(weight: Change, bias: Tensor | None, inputs: Tensor) -> Tensor:
    """(W + leftᵀ right) x + bias, as W x + leftᵀ (right x) + bias."""
    left, right, given, inputs = weight.left.mT, weight.right, inputs, inputs.to(weight.left.dtype)
    if inputs.dim() == 2:
        projected = (right.flatten(0, 1) @ inputs).unflatten(0, right.shape[:2])
        product = plus_product(weight.centre_times(given), left, projected)
    elif inputs.shape[2] < FEW_ROWS:  # One product for everyone, in which each weight is read once.
        rows = inputs.mT.contiguous()
        product = plus_product(F.linear(rows, weight.centre), rows @ right.mT, weight.left).mT
    else:
        product, projected = torch.bmm(weight.centre.expand(len(inputs), -1, -1), inputs), torch.bmm(right, inputs)
        product = product.addcmul_(left, projected) if right.shape[1] == 1 else product.baddbmm_(left, projected)
    return product if bias is None else product.add_(bias.unsqueeze(2))
