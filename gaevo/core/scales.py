"""How far each layer of a network may be changed, judging by its own weights."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from gaevo.core.space import Space

SIGMA = 0.6  # As a share of the size of its weights, for a network of one layer.
LEAST = 0.25  # Of the usual size of weights. It stands in for the size of those that start at or near zero.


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
