"""Whether what a batch of individuals gave is what each gives alone, but for rounding."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from gaevo.models.calls import flatten

TOLERANCE = 1e-3
NARROW_TOLERANCE = 0.3  # Of how much the individuals differ. In 16 bits, a batch rounds far otherwise than its rows.
SAME_SEQUENCES = 0.75  # One token that rounding has turned changes all that follow it.


class Evidence(NamedTuple):
    outputs: Any
    first_forward: Any
    """What the module gave when the method first called it. Unlike a token that is chosen, this shows every change."""


def agrees(found: Evidence, truth: Evidence, is_narrow: bool = False, is_random: bool = False) -> bool:
    def same_output(one: Tensor, other: Tensor) -> bool:
        if truth.first_forward is None:
            return _are_close(one, other, is_narrow)
        if one.dim() != other.dim() or one.shape[:-1][:2] != other.shape[:-1][:2]:
            return False
        if is_random:
            return True
        if one.is_floating_point() or one.dim() < 3:
            return _are_close(one, other, is_narrow)
        # A batch goes on until its last row has ended. In 16 bits, few sequences stay the same for long.
        length = 1 if is_narrow else min(one.shape[-1], other.shape[-1])
        is_same = (one[..., :length] == other[..., :length]).all(-1) if one.shape[:-1] == other.shape[:-1] else None
        return is_same is not None and bool(is_same.float().mean() >= SAME_SEQUENCES)

    def same_forward(one: Tensor, other: Tensor) -> bool:
        return _are_close(one, other, is_narrow)

    for ours, theirs, same in zip(found, truth, (same_output, same_forward)):
        if len(ours := flatten(ours)[0]) != len(theirs := flatten(theirs)[0]):
            return False
        for one, other in zip(ours, theirs):
            if type(one) is not type(other) or (torch.is_tensor(one) and not same(one, other)):
                return False
    return True


def _are_close(found: Tensor, truth: Tensor, is_narrow: bool) -> bool:
    if found.shape != truth.shape or not truth.numel() or not truth.is_floating_point():
        return found.equal(truth)
    if not found.isfinite().equal(truth.isfinite()):
        return False
    found, truth = found.float().nan_to_num(0, 0, 0), truth.float().nan_to_num(0, 0, 0)
    if not is_narrow:
        return found.allclose(truth, TOLERANCE, TOLERANCE * truth.abs().max().item())
    allowed = NARROW_TOLERANCE * (truth - truth.roll(1, 0)).norm() + 2 * torch.finfo(torch.bfloat16).eps * truth.norm()
    return bool((found - truth).norm() <= allowed)
