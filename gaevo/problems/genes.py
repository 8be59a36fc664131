"""The kinds of gene, and a search space from the settings `genes`, `kind`, `bounds` and `dtype`."""

import math
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from gaevo.core.errors import GaevoError
from gaevo.core.space import Segment, Space
from gaevo.models.source import Source
from gaevo.settings.check import checked_value
from gaevo.settings.kinds import Bounds, Options, PositiveRange, is_bounds
from gaevo.settings.stored import plain_data

NAMED_KINDS = {"real": Bounds | None, "integer": Bounds, "log": PositiveRange, "choice": Options}
LARGEST_INTEGER = {torch.float32: 2**24, torch.float64: 2**53}  # Every integer up to this is held exactly.
FEWEST_VALUES = 256  # That a real gene can take in float32, or else float64 is the default.


class Gene(NamedTuple):
    """What a number in a genome stands for. A `log` gene holds its value's logarithm, and a `choice` an index."""

    kind: str
    values: Any
    """Its bounds, if it has any, or for a choice the options."""

    def segment(self, name: str, size: int = 1) -> Segment:
        """That of `size` such genes."""
        if self.kind == "permutation":
            return Segment(name, (size,), kind="permutation", bounds=(0, size - 1))
        if self.kind in ("choice", "binary"):
            last = 1 if self.kind == "binary" else len(self.values) - 1
            return Segment(name, (size,), kind="integer", bounds=(0, last), is_ordered=False)
        low, high = self.values or (None, None)
        ends = -math.inf if low is None else low, math.inf if high is None else high
        if self.kind == "integer":
            if not self.values or any(math.isfinite(end) and end != int(end) for end in ends):
                raise GaevoError(f"integer genes need problem.bounds that are whole numbers, not {self.values}.")
            return Segment(name, (size,), kind="integer", bounds=ends)
        if self.kind == "log":
            return Segment(name, (size,), bounds=(math.log(ends[0]), math.log(ends[1])))
        return Segment(name, (size,), bounds=ends if any(map(math.isfinite, ends)) else None)

    def value(self, number: float) -> Any:
        if self.kind == "log":
            low, high = self.values  # The exponential of a bound's logarithm may be just beyond that bound.
            return float(low if number <= math.log(low) else high if number >= math.log(high) else math.exp(number))
        if self.kind == "choice":
            return self.values[int(number)]
        return int(number) if self.kind == "integer" else number

    def number(self, value: Any) -> float:
        """The inverse of `value`. It raises `TypeError` or `ValueError` for what is no such value."""
        if self.kind == "choice":
            stored = plain_data(self.values, "choice")  # A run folder has only the name of some options.
            return (self.values if value in self.values else stored).index(value)
        return math.log(value) if self.kind == "log" else float(value)


def named_genes(genes: Any) -> dict[str, Gene]:
    """From the setting `genes`. There are none if that is a count."""
    return {name: _named(name, given) for name, given in genes.items()} if isinstance(genes, Mapping) else {}


def values_of(genes: Mapping[str, Gene], genome: Sequence[float]) -> dict[str, Any]:
    return {name: gene.value(number) for (name, gene), number in zip(genes.items(), genome)}


def start_from(genes: Mapping[str, Gene], given: Source | Mapping[str, Any]) -> Tensor:
    """Genomes, from a dict of values or another run. Names decide, since order, kinds and options may have changed."""
    if not isinstance(given, Source):
        rows = [given]
    elif genes and (theirs := named_genes(given.metadata.get("genes"))):
        rows = [values_of(theirs, genome) for genome in given.genomes.tolist()]
    else:
        return given.genomes
    return torch.tensor([_numbers_of(genes, values) for values in rows], dtype=torch.float64)


def _numbers_of(genes: Mapping[str, Gene], values: Mapping[str, Any]) -> list[float]:
    if values.keys() != genes.keys():
        raise GaevoError(f"start names {', '.join(values)}, but the named genes are: {', '.join(genes) or 'none'}.")
    numbers = []
    for name, gene in genes.items():
        try:
            numbers.append(gene.number(values[name]))
        except (TypeError, ValueError):
            numbers.append(math.nan)
        low, high = gene.segment(name).bounds or (-math.inf, math.inf)
        if not low <= numbers[-1] <= high or (gene.kind == "integer" and numbers[-1] % 1):
            raise GaevoError(f"start has {values[name]!r} for {name}, which is not one of that gene's values.")
    return numbers


def space_of_genes(
    genes: int | Mapping[str, Any] | None,
    device: torch.device | str,
    kind: str | list[Any] = "real",
    bounds: Sequence[Any] | None = None,
    dtype: str = "auto",
) -> Space:
    """`kind` and `bounds` are for all the genes, or lists with an entry for each. Named genes have their own.

    `dtype` is "float32", "float64", or "auto", which is float64 for named genes and where the bounds need it.
    """
    if not (named := named_genes(genes)):
        segments = _numbered(genes, kind, bounds)
    elif kind != "real" or bounds is not None:
        raise GaevoError("named genes have their own kinds and bounds. Leave out problem.kind and problem.bounds.")
    else:
        segments = [gene.segment(name) for name, gene in named.items()]
    if dtype == "auto":
        dtype = "float64" if named or not all(map(_suits_float32, segments)) else "float32"
    return Space(segments, torch.device(device), getattr(torch, dtype))


def require_resolved(space: Space) -> None:
    """Refuse bounds that the space's dtype cannot keep to. Equal ones fix a gene at the nearest number."""
    largest = LARGEST_INTEGER[space.dtype]
    advice = "Set problem.dtype=float64." if space.dtype == torch.float32 else "Let the function add an offset."
    for segment in space.segments:
        low, high = segment.bounds or (0, 0)
        is_too_large = segment.kind == "integer" and _largest(segment) > largest
        if is_too_large or (space.dtype == torch.float32 and low < high and _float32_values(segment) < 2):
            raise GaevoError(f"{str(space.dtype)[6:]} cannot tell apart the values from {low} to {high}. {advice}")


def _named(name: str, given: Any) -> Gene:
    kind, values = next(iter(given.items())) if isinstance(given, Mapping) and len(given) == 1 else ("real", given)
    if kind not in NAMED_KINDS or (values is given and not (given is None or is_bounds(given))):
        raise GaevoError(
            f"gene {name} is {given!r}, but it must be [low, high], or a dict of one entry: "
            '{"integer": [low, high]}, {"log": [low, high]} or {"choice": [a, b, c]}.'
        )
    return Gene(kind, checked_value(values, NAMED_KINDS[kind], f"problem.genes.{name}.{kind}"))


def _numbered(genes: Any, kind: str | list[Any], bounds: Any) -> list[Segment]:
    kinds = kind if isinstance(kind, list) else None
    ranges = None if bounds is None or (is_bounds(bounds) and (genes or any(x is not None for x in bounds))) else bounds
    counts = {name: n for name, n in [("genes", genes), ("kind", len(kinds or "")), ("bounds", len(ranges or ""))] if n}
    if not counts:
        raise GaevoError("how many genes are there? Set problem.genes, or give a model.")
    if len({*counts.values()}) > 1:
        said = ", ".join(f"problem.{name} says {count}" for name, count in counts.items())
        raise GaevoError(f"the number of genes is unclear: {said}.")
    if kind == "permutation" and bounds is not None:
        raise GaevoError("a permutation holds each number below problem.genes once. Leave out problem.bounds.")
    count = max(counts.values())
    if not kinds and not ranges:
        return [Gene(str(kind), bounds).segment("genes0", count)]
    runs = groupby(map(Gene, kinds or [str(kind)] * count, ranges or [bounds] * count))
    return [gene.segment(f"genes{index}", len(list(run))) for index, (gene, run) in enumerate(runs)]


def _suits_float32(segment: Segment) -> bool:
    low, high = segment.bounds or (-math.inf, math.inf)
    if segment.kind != "real":
        return _largest(segment) <= LARGEST_INTEGER[torch.float32]
    return _float32_values(segment) >= (1 if low == high else FEWEST_VALUES)


def _largest(segment: Segment) -> float:
    return max((abs(end) for end in segment.bounds or () if math.isfinite(end)), default=0)


def _float32_values(segment: Segment) -> float:
    """Roughly how many there are between its bounds, where they lie furthest apart."""
    (low, high), size = segment.bounds or (-math.inf, math.inf), _largest(segment)
    if size > torch.finfo(torch.float32).max / 4:  # The range itself might not be finite.
        return 0
    return float(np.float32(low)) == low if low == high else (high - low) / float(np.spacing(np.float32(size)))
