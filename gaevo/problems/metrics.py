"""Metrics: from `outputs` `[P, outputs, rows]` and `targets` `[rows]`, a score `[P]` for each network.

Targets are class numbers, or values in the same units as the outputs.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from gaevo.core.evaluation import exact_mean


def accuracy(outputs: Tensor, labels: Tensor) -> Tensor:
    return unless_broken(outputs, exact_mean(_guesses(outputs) == labels))


def balanced_accuracy(outputs: Tensor, labels: Tensor) -> Tensor:
    """The mean recall of the classes that occur."""
    hits, _, actual = _counts(outputs, labels)
    return unless_broken(outputs, (hits / actual).nanmean(1))


def f1(outputs: Tensor, labels: Tensor) -> Tensor:
    """Of the second class if there are two; otherwise the mean over classes."""
    hits, guessed, actual = _counts(outputs, labels)
    scores = 2 * hits / (guessed + actual)
    return unless_broken(outputs, scores[:, 1].nan_to_num() if outputs.shape[1] == 2 else scores.nanmean(1))


def auc(outputs: Tensor, labels: Tensor) -> Tensor:
    """The area under the ROC curve; with more than two classes, the mean of each against the rest."""
    binary = outputs.shape[1] == 2
    scores = (outputs[:, 1:] - outputs[:, :1] if binary else outputs.log_softmax(1)).contiguous()
    members = labels == torch.arange(binary, outputs.shape[1], device=labels.device)[:, None]
    ordered = scores.sort().values
    ranks = (torch.searchsorted(ordered, scores) + torch.searchsorted(ordered, scores, right=True) + 1).double() / 2
    count = members.sum(1).double()
    areas = ((ranks * members).sum(2) - count * (count + 1) / 2) / (count * (len(labels) - count))
    return unless_broken(outputs, areas.nanmean(1).nan_to_num(0.5))


def cross_entropy(outputs: Tensor, labels: Tensor, smoothing: float = 0.0) -> Tensor:
    logs = outputs.log_softmax(1)
    loss = logs.gather(1, labels.expand(len(outputs), 1, -1)).mean((1, 2))
    return (loss.lerp_(logs.mean((1, 2)), smoothing) if smoothing else loss).neg_()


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
    f.__name__: Metric(f, f is not cross_entropy) for f in (accuracy, balanced_accuracy, f1, auc, cross_entropy)
}
REGRESSION = {f.__name__: Metric(f, f is r2) for f in (mse, mae, r2)}


def _guesses(outputs: Tensor) -> Tensor:
    return outputs.max(1).indices  # Several times as fast as `argmax` on this axis.


def _counts(outputs: Tensor, labels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For each class, `[P, classes]`: rows guessed rightly, rows guessed, and rows that there are."""
    guesses = _guesses(outputs)
    zeros = outputs.new_zeros(outputs.shape[:2], dtype=torch.float64)
    ones = zeros.new_ones(()).expand_as(guesses)
    hits = zeros.scatter_add(1, guesses, (guesses == labels).double())
    return hits, zeros.scatter_add(1, guesses, ones), zeros[0].scatter_add(0, labels, ones[0])


def unless_broken(outputs: Tensor, scores: Tensor) -> Tensor:
    """NaN outputs still have an order, and would otherwise earn a finite score."""
    return scores.where(are_finite(outputs), torch.nan)


def are_finite(outputs: Tensor) -> Tensor:
    """`[P]`: whether all of a network's outputs are."""
    return outputs.sum((1, 2)).isfinite()
