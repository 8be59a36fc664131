"""How far each layer of a network may be changed, judging by its own weights."""

import math
import os
from collections.abc import Sequence

import torch
from torch import Tensor

from gaevo.core.space import Space

SIGMA = float(os.environ.get("SIG", 0.4))  # As a share of its weights' size, for a network of one layer.
LEAST = float(
    os.environ.get("LEAST", 0.25)
)  # Of the usual size of weights. It stands in for that of a layer that starts at or near zero.


def layer_sigmas(space: Space, genome: Tensor) -> Tensor:
    """`[segments]`. The changes to the layers add up in the outputs as variances do, so more layers get less each."""
    layers = sum(segment.role == "weight" for segment in space.segments) or len(space.segments)
    sizes = [
        (piece.dot(piece) / segment.size).sqrt().clamp(min=LEAST * segment.usual_size)
        for segment, piece in zip(space.segments, genome.split_with_sizes(space.sizes))
    ]
    return torch.stack(sizes) * (SIGMA / math.sqrt(layers))


def spread(values: Tensor, sizes: Sequence[int]) -> Tensor:
    """Each of the `values`, that many times over."""
    return torch.cat([value.expand(size) for value, size in zip(values, sizes)])
