"""What suits a table, from its size and from how well a few ridge regressions fit a sample of its training rows.

Their fits are thrown away. Only their errors count, and only for the choices in a `Plan`.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from gaevo.problems.scaling import taming

SAMPLE, FURTHEST = 800, 40  # Rows in all, and those that are taken for lying furthest out.
RIDGES = torch.logspace(-6, 1, 15, dtype=torch.float64, device="cpu")  # Times the kernel's trace.
SHARPNESSES = (0.5, 4.0)  # Of Gaussian kernels, in units of the mean squared distance.
CLEARLY = 0.8  # An error that is less than this share of another is no accident.
MANY = 1000  # Rows.
STRONGEST, WEAKEST = 20, 1  # Penalties, for a table that is linear and for one that is far from that.
ROWS_FOR_PENALTY = 15  # For each unit of it. More would flatten a small table's network altogether.


class Plan(NamedTuple):
    """The defaults are for a table that is not surveyed."""

    tame: bool = False
    width: int = 64
    depth: int = 1
    batch: int = 64
    penalty: int = 0
    generations: int = 1500


def plan_for(inputs: Tensor, targets: Tensor) -> Plan:
    """`inputs` are standardised. `targets` are class numbers or values."""
    rows = _sample(inputs)
    sample, wanted = inputs[rows].double(), targets[rows]
    wanted = (wanted[:, None] if wanted.is_floating_point() else F.one_hot(wanted)).double()
    wanted = wanted - wanted.mean(0)
    tamed = taming(inputs)(sample)
    raw, linear = _error(sample @ sample.T, wanted), _error(tamed @ tamed.T, wanted)
    distances = torch.cdist(tamed, tamed).square()
    distances /= distances.mean().clamp(min=1e-30)
    curved = min(_error((-sharpness * distances).exp(), wanted) for sharpness in SHARPNESSES)
    left = min(1.0, curved / linear) if linear else 1.0  # The share of a linear fit's error that curves leave.

    # Among many features, a network takes far more rows than a linear model does to find the same answer.
    is_linear = 4 * linear < curved and len(inputs) < 50 * inputs.shape[1]
    is_large, is_curved = len(inputs) >= MANY, left < CLEARLY
    return Plan(
        tame=raw >= 0.95 * linear,  # Amounts that add up to the target must stay as they are.
        width=64 if is_large and wanted.shape[1] > 16 else 32,
        depth=0 if is_linear else 2 if is_large or is_curved else 1,
        batch=256 if len(inputs) >= 10 * MANY else 128 if is_large else 64,
        penalty=max(WEAKEST, round(min(STRONGEST * left**2, len(inputs) / ROWS_FOR_PENALTY))),
        generations=min(8000, 500 * math.ceil(math.sqrt(len(inputs)) / 4.5)),
    )


def _sample(inputs: Tensor) -> Tensor:
    """Which rows to fit. The furthest are among them, since they alone show what taming does."""
    furthest = inputs.amax(1).maximum(-inputs.amin(1)).argsort(descending=True, stable=True)[:FURTHEST]
    others = torch.randperm(len(inputs), generator=torch.Generator().manual_seed(0))[: SAMPLE - FURTHEST]
    return torch.cat([furthest, others]).unique()


def _error(kernel: Tensor, targets: Tensor) -> float:
    """The least mean squared error on rows that are left out one at a time, which ridge has in closed form."""
    size = kernel.trace().clamp(min=1e-30)
    values, vectors = torch.linalg.eigh(kernel + size)  # The constant is an intercept that is hardly held back.
    gains = 1 / (values.clamp(min=0) + RIDGES[:, None] * size)
    residuals = vectors @ (gains[:, :, None] * (vectors.T @ targets)) / (gains @ vectors.square().T)[:, :, None]
    return residuals.square().mean((1, 2)).min().item()
