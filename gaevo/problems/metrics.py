"""Metrics: from `outputs` `[P, outputs, rows]` and `targets` `[rows]`, a score `[P]` for each network.

Targets are class numbers, or values in the same units as the outputs. Where the rows are a sample that favours rare
classes, `weights` `[rows]`, with a mean of 1, give each class its true share.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from gaevo.core.evaluation import exact_mean


def accuracy(outputs: Tensor, labels: Tensor, weights: Tensor | None = None) -> Tensor:
    hits = _guesses(outputs) == labels
    return unless_broken(outputs, exact_mean(hits) if weights is None else 1 - exact_mean(~hits * weights))


def balanced_accuracy(outputs: Tensor, labels: Tensor, weights: Tensor | None = None) -> Tensor:
    """The mean recall of the classes that occur."""
    hits, _, actual = _counts(outputs, labels, weights)
    return unless_broken(outputs, (hits / actual).nanmean(1))


def f1(outputs: Tensor, labels: Tensor, weights: Tensor | None = None) -> Tensor:
    """Of the second class if there are two; otherwise the mean over classes."""
    hits, guessed, actual = _counts(outputs, labels, weights)
    scores = 2 * hits / (guessed + actual)
    return unless_broken(outputs, scores[:, 1].nan_to_num() if outputs.shape[1] == 2 else scores.nanmean(1))


def auc(outputs: Tensor, labels: Tensor, weights: Tensor | None = None) -> Tensor:
    """The area under the ROC curve; with more than two classes, the mean of each against the rest."""
    binary = outputs.shape[1] == 2
    scores = (outputs[:, 1:] - outputs[:, :1] if binary else outputs.log_softmax(1)).contiguous()
    each = _each(labels, weights)
    members = (labels == torch.arange(binary, outputs.shape[1], device=labels.device)[:, None]) * each
    ordered, order = scores.sort()
    below = F.pad(each[order].cumsum(2), (1, 0))
    ranks = sum(below.gather(2, torch.searchsorted(ordered, scores, right=right)) for right in (False, True)) / 2
    count, others = members.sum(1), (each - members).sum(1)
    areas = ((ranks * members).sum(2) - count.square() / 2) / (count * others)
    return unless_broken(outputs, areas.where(others > 0, torch.nan).nanmean(1).nan_to_num(0.5))


def cross_entropy(outputs: Tensor, labels: Tensor, weights: Tensor | None = None, smoothing: float = 0.0) -> Tensor:
    logs = outputs.log_softmax(1)
    logs = logs if weights is None else logs.mul_(weights)
    loss = logs.gather(1, labels.expand(len(outputs), 1, -1)).mean((1, 2))
    return (loss.lerp_(logs.mean((1, 2)), smoothing) if smoothing else loss).neg_()


def d2(outputs: Tensor, labels: Tensor, weights: Tensor | None = None) -> Tensor:
    """The share of the cross-entropy of a blind guess that is gone: R² for probabilities."""
    each = _each(labels, weights)
    shares = each.new_zeros(outputs.shape[1]).scatter_add(0, labels, each) / len(labels)
    blind = -torch.xlogy(shares, shares).sum()
    return 1 - cross_entropy(outputs, labels, weights) / blind.where(blind > 1e-6, 1)  # One class has no entropy.


def mse(outputs: Tensor, targets: Tensor) -> Tensor:
    return (outputs[:, 0] - targets).square_().mean(1)


def mae(outputs: Tensor, targets: Tensor) -> Tensor:
    return (outputs[:, 0] - targets).abs_().mean(1)


def r2(outputs: Tensor, targets: Tensor) -> Tensor:
    return 1 - mse(outputs, targets) / targets.var(correction=0)


class Metric(NamedTuple):
    function: Callable[..., Tensor]
    maximise: bool


CLASSIFICATION = {
    f.__name__: Metric(f, f is not cross_entropy) for f in (accuracy, balanced_accuracy, f1, auc, cross_entropy, d2)
}
OF_GUESSES = ("accuracy", "balanced_accuracy", "f1")  # The others are of probabilities.
REGRESSION = {f.__name__: Metric(f, f is r2) for f in (mse, mae, r2)}


def standard_scores(outputs: Tensor, targets: Tensor, adjustment: Tensor) -> dict[str, float]:
    """Every metric that suits the `targets`, for one network whose outputs have that `adjustment`."""
    if targets.is_floating_point():
        return {name: metric.function(outputs, targets).item() for name, metric in REGRESSION.items()}
    calibrated = outputs - adjustment.to(outputs.device)[:, None]
    return {
        name: metric.function(outputs if name in OF_GUESSES else calibrated, targets).item()
        for name, metric in CLASSIFICATION.items()
    }


def _guesses(outputs: Tensor) -> Tensor:
    return outputs.max(1).indices  # Several times as fast as `argmax` on this axis.


def _each(labels: Tensor, weights: Tensor | None) -> Tensor:
    return torch.ones_like(labels, dtype=torch.float64) if weights is None else weights.double()


def _counts(outputs: Tensor, labels: Tensor, weights: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
    """For each class, `[P, classes]`: rows guessed rightly, rows guessed, and rows that there are."""
    guesses = _guesses(outputs)
    zeros = outputs.new_zeros(outputs.shape[:2], dtype=torch.float64)
    each = _each(labels, weights)
    hits = zeros.scatter_add(1, guesses, (guesses == labels) * each)
    return hits, zeros.scatter_add(1, guesses, each.expand_as(guesses)), zeros[0].scatter_add(0, labels, each)


def unless_broken(outputs: Tensor, scores: Tensor) -> Tensor:
    """NaN outputs still have an order, and would otherwise earn a finite score."""
    return scores.where(are_finite(outputs), torch.nan)


def are_finite(outputs: Tensor) -> Tensor:
    """`[P]`: whether all of a network's outputs are."""
    return outputs.sum((1, 2)).isfinite()
