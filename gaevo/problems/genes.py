"""A search space from the settings `genes`, `kind` and `bounds`."""

from itertools import groupby
from typing import Any

import torch

from gaevo.core.errors import GaevoError
from gaevo.core.space import Segment, Space

LARGEST_INTEGER = 2**24  # float32 holds every integer up to this.


def space_of_genes(
    genes: int | None, device: torch.device | str, kind: str | list[Any] = "real", bounds: list[Any] | None = None
) -> Space:
    """`kind` and `bounds` are for all the genes, or lists with an entry for each."""
    device = torch.device(device)
    kinds = kind if isinstance(kind, list) else None
    ranges = bounds if bounds is not None and not all(isinstance(end, int | float) for end in bounds) else None
    counts = {name: n for name, n in [("genes", genes), ("kind", len(kinds or "")), ("bounds", len(ranges or ""))] if n}
    if not counts:
        raise GaevoError("how many genes are there? Set problem.genes, or give a model.")
    if len({*counts.values()}) > 1:
        said = ", ".join(f"problem.{name} says {count}" for name, count in counts.items())
        raise GaevoError(f"the number of genes is unclear: {said}.")
    count = max(counts.values())
    if not kinds and not ranges:
        return Space([_segment(0, count, str(kind), bounds)], device)
    runs = groupby(zip(kinds or [str(kind)] * count, ranges or [bounds] * count))
    return Space([_segment(index, len(list(run)), *alike) for index, (alike, run) in enumerate(runs)], device)


def _segment(index: int, size: int, kind: str, bounds: Any) -> Segment:
    name = f"genes{index}"
    if kind == "real":
        return Segment(name, (size,), bounds=bounds and tuple(bounds))
    if kind == "binary":
        return Segment(name, (size,), kind="integer", bounds=(0, 1))
    if not bounds or any(end != int(end) or abs(end) > LARGEST_INTEGER for end in bounds):
        raise GaevoError(f"integer genes need problem.bounds that are whole numbers within ±{LARGEST_INTEGER:,}.")
    return Segment(name, (size,), kind="integer", bounds=tuple(bounds))
