"""Samples of rows that hold every class."""

from typing import NamedTuple

import torch
from torch import Tensor


class Slots(NamedTuple):
    """The rows in the `order` of their classes, cut into slots. A sample takes one row from each slot."""

    order: Tensor
    starts: Tensor
    widths: Tensor

    @property
    def weights(self) -> Tensor:
        """Those under which a mean over a sample estimates the mean over all the rows."""
        return (self.widths / self.widths.mean()).float()


def even_slots(labels: Tensor, count: int) -> Slots:
    """Each class gets its share of the slots, so a sample needs no weights."""
    return _slots(labels, torch.full((count,), len(labels) / count, dtype=torch.float64))


def slots_for_rare_classes(labels: Tensor, count: int) -> Slots:
    """Each class gets a slot, and the rest go by the root of its size: a class of 1% gets 9% of them."""
    sizes = labels.unique(return_counts=True)[1].double()
    if count < len(sizes):
        return even_slots(labels, count)
    ends = (sizes.sqrt().cumsum(0) / sizes.sqrt().sum() * (count - len(sizes))).round().long()
    counts = 1 + ends.diff(prepend=ends.new_zeros(1))
    return _slots(labels, (sizes / counts).repeat_interleave(counts))


def picked(order: Tensor, starts: Tensor, widths: Tensor, places: Tensor | float) -> Tensor:
    """The row at each of the `places`, from 0 to 1, along its slot."""
    return order.index_select(0, (starts + places * widths).long().clamp(max=len(order) - 1))


def fixed_sample(labels: Tensor, slots: Slots) -> tuple[Tensor, Tensor]:
    """Distinct rows, and weights with a mean of 1 that give each class its true share."""
    rows = picked(*slots, 0.5).unique()
    weights = labels.bincount()[labels[rows]] / labels[rows].bincount()[labels[rows]]
    return rows, weights / weights.mean()


def _slots(labels: Tensor, widths: Tensor) -> Slots:
    return Slots(labels.argsort(stable=True), widths.cumsum(0) - widths, widths)
