"""From the moments of observations to the scaling that a policy sees them with."""

import torch
from torch import Tensor

FLAG = 4.0  # By its own spread, a flag that is seldom raised would swamp the other observations.
FLAT = 1e-6  # An observation whose spread is no more than this share of its size is not scaled.


def scaling_for(moments: Tensor, knows_flags: bool = True) -> Tensor:
    """It gives each observation a mean of 0 and a spread of 1. One that is only ever 0 or 1 becomes 0 or `FLAG`."""
    count, sums, squares = moments
    mean = sums / count.clamp(min=1)
    spread = (squares / count.clamp(min=1) - mean.square()).clamp(min=0).sqrt()
    scale = spread.where(spread > FLAT * mean.abs().clamp(min=1), 1).reciprocal()
    is_flag = (sums == squares) & knows_flags
    return torch.stack([scale.masked_fill(is_flag, FLAG), (-mean * scale).masked_fill(is_flag, 0)]).float()
