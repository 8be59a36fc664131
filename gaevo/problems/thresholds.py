"""What to add to calibrated logits, so that the highest is the best guess for a metric other than accuracy."""

from collections.abc import Callable

import torch
from torch import Tensor

Adjustment = Callable[..., Tensor]
ROUNDS = 8


def for_balanced_accuracy(outputs: Tensor, shares: Tensor, weights: Tensor | None = None) -> Tensor:
    """`[P, classes, 1]`. The best guess is the class whose probability is the most times its share of the rows."""
    return -shares.log().expand(len(outputs), -1, -1)


def for_f1(outputs: Tensor, shares: Tensor, weights: Tensor | None = None) -> Tensor:
    """`[P, classes, 1]`. A class's best threshold is half the F1 that it leads to.

    That F1 is the one that the probabilities promise. One from the labels of a few rare rows would be mostly luck.
    """
    probabilities = outputs.softmax(1)
    thresholds = torch.zeros_like(probabilities[:, :, :1])
    expected = _total(probabilities, weights)
    for _ in range(ROUNDS):
        guessed = (probabilities >= thresholds).float()
        thresholds = _total(guessed * probabilities, weights) / (_total(guessed, weights) + expected)
    if outputs.shape[1] == 2:  # Only the second class's F1 counts.
        thresholds = torch.cat([1 - thresholds[:, 1:], thresholds[:, 1:]], 1)
    return -thresholds.clamp(min=1e-12).log()


ADJUSTMENTS: dict[str, Adjustment] = {"balanced_accuracy": for_balanced_accuracy, "f1": for_f1}


def _total(values: Tensor, weights: Tensor | None) -> Tensor:
    return (values if weights is None else values * weights).sum(2, keepdim=True)
