"""The layers around a table's network, which let its champion take raw inputs and give raw outputs."""

import torch
from torch import Tensor, nn

from gaevo.core.errors import GaevoError
from gaevo.models.layers import Rescale, Standardise, Tame
from gaevo.models.source import Source

TAIL = 5  # Standard deviations from the mean. A feature that goes further in training has a heavy tail.


def standardising(inputs: Tensor, source: Source | None) -> list[nn.Module]:
    """From training `inputs` `[rows, ...]` to standardised features; as in the `source`, if that did the same."""
    flat, earlier = inputs.flatten(1), source.only("standardise", Standardise) if source else None
    if earlier and len(earlier.mean) != flat.shape[1]:
        raise GaevoError(f"start was evolved on {len(earlier.mean):,} features, but this table has {flat.shape[1]:,}.")
    return [*[nn.Flatten()] * (inputs.dim() > 2), earlier or _standardiser(flat)]


def taming(features: Tensor) -> Tame:
    return Tame(features.amax(0).maximum(-features.amin(0)) > TAIL)


def rescaling(targets: Tensor, shares: Tensor | None, source: Source | None) -> tuple[float, float | Tensor]:
    """The scale and shift of the outputs. With them, outputs of 0 guess the mean, or the classes' `shares`."""
    if source and "standardise" in source.names:
        earlier = source.only("rescale", Rescale)
        if not earlier:
            return 1, 0
        return earlier.scale.item(), earlier.shift[:, None] if earlier.shift.dim() else earlier.shift.item()
    if targets.is_floating_point():
        return targets.double().std(correction=0).item(), targets.double().mean().item()
    return 1, 0 if shares is None else shares.log()


def _standardiser(inputs: Tensor) -> Standardise:
    """Features that are only ever 0 or 1 keep their scale, or a rare one would drown the rest."""
    means, scales = [], []
    for columns in inputs.split(max(1, 2**23 // len(inputs)), 1):
        values = columns.float().double()
        means.append(values.nanmean(0).nan_to_num())
        spread = (values - means[-1]).square_().nanmean(0).sqrt().nan_to_num()
        binary = ((values == 0) | (values == 1) | values.isnan()).all(0)
        scales.append(torch.where(spread > 1e-30, torch.where(binary, 1, 1 / spread), 0))
    return Standardise(torch.cat(means), torch.cat(scales))
