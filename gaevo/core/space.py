"""The search space: all that an algorithm knows of what it evolves."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from gaevo.core.devices import require_memory
from gaevo.core.draws import Draws
from gaevo.core.errors import GaevoError
from gaevo.core.tracing import untraced

LARGE = 2**22  # Weights. A run keeps as few copies of a larger network's as it can.


class Segment(NamedTuple):
    """A named run of genes, such as one layer's weights `[outputs, inputs]`."""

    name: str
    shape: tuple[int, ...]
    role: Literal["weight", "bias", "node", "gene"] = "gene"
    kind: Literal["real", "integer", "permutation"] = "real"
    bounds: tuple[float, float] | None = None
    """One of the two may be infinite."""
    is_ordered: bool = True
    """Whether values that are close mean things that are alike. The options of a choice do not."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def usual_size(self) -> float:
        """Of one of its genes, if they are a network's: 1 / sqrt(fan-in)."""
        return math.prod(self.shape[1:] or (16,)) ** -0.5

    @property
    def is_bounded(self) -> bool:
        """On both sides."""
        return self.bounds is not None and math.isfinite(self.bounds[1] - self.bounds[0])

    def reach(self, otherwise: Sequence[float]) -> tuple[float, float]:
        """The bounds, widened for integers so that rounding a uniform draw is fair to both ends.

        Where a side is open it is `otherwise`, moved to lie within the other.
        """
        low, high = self.bounds or otherwise
        if self.bounds and not self.is_bounded:
            width = otherwise[1] - otherwise[0]
            first = max(low, min(otherwise[0], high - width))
            low, high = first, min(high, first + width)
        margin = 0.0 if self.kind == "real" else 0.5
        return low - margin, high + margin


class Space:
    """Genomes of `size` genes of that `dtype` on `device`, laid out segment after segment."""

    suggest: Callable[[int, Draws], Tensor] | None = None
    """How a model or problem would rather start, if `init=auto` leaves the choice to it."""
    output_gain = 1.0
    """What `init=auto` multiplies a network's last weights by."""

    def __init__(self, segments: Sequence[Segment], device: torch.device, dtype: torch.dtype = torch.float32) -> None:
        self.segments = tuple(segments)
        self.device, self.dtype = device, dtype
        self.sizes = [segment.size for segment in segments]
        self.size = sum(self.sizes)
        self.is_network = all(segment.role != "gene" for segment in segments)
        self.is_large = self.is_network and self.size > LARGE
        advice = "Lower the number of genes (problem.genes, or model.hidden), or freeze some of a module's."
        require_memory((2 if self.is_large else 12) * self.size, device, f"a search among {self.size:,} genes", advice)
        self.bounded = any(segment.bounds for segment in segments)
        self.all_bounded = all(segment.is_bounded for segment in segments)
        self.discrete = self.all_bounded and all(segment.kind != "real" for segment in segments)
        self.is_permutation = segments[0].kind == "permutation"
        """If so, it is the only segment."""
        self._groups: dict[str, tuple[Tensor, Tensor, Tensor]] = {}
        self._rounds = any(segment.kind == "integer" for segment in segments)
        if self.bounded:
            ends = [segment.bounds or (-math.inf, math.inf) for segment in segments]
            ends = [_inwards(*pair) if dtype == torch.float32 else (float(pair[0]), float(pair[1])) for pair in ends]
            self.low, self.high = (self.per_gene(values) for values in zip(*ends))
            self.is_integer = self.per_gene([segment.kind != "real" for segment in segments])
            self._start, self._width = self.span([0.0, 1.0])
            self._has_open_sides = any(segment.bounds and not segment.is_bounded for segment in segments)

    def views(self, genomes: Tensor) -> list[Tensor]:
        """Each segment of `genomes` `[count, size]` as `[count, *shape]`, sharing their memory."""
        count, pieces = genomes.shape[0], zip(genomes.split_with_sizes(self.sizes, 1), self.segments)
        return [piece if len(segment.shape) == 1 else piece.view(count, *segment.shape) for piece, segment in pieces]

    def per_gene(self, values: Sequence[float]) -> Tensor:
        """One value for each segment, spread over its genes: `[size]`."""
        dtype = None if all(isinstance(value, int) for value in values) else self.dtype
        pieces = zip(self.sizes, values)
        return torch.cat([torch.full((n,), value, dtype=dtype, device=self.device) for n, value in pieces])

    def span(self, otherwise: Sequence[float]) -> tuple[Tensor, Tensor]:
        """Where uniform draws start and how wide they range, `[size]` each; `otherwise` if unbounded."""
        reaches = [segment.reach(otherwise) for segment in self.segments]
        return self.per_gene([low for low, _ in reaches]), self.per_gene([high - low for low, high in reaches])

    @untraced()
    def groups(self, per: Literal["genome", "segment", "role"]) -> tuple[Tensor, Tensor, Tensor]:
        """Each gene's group and its place in that group, `[size]` each, and the size of each group."""
        if per not in self._groups:
            sizes: Counter[str] = Counter()
            groups, places = [], []
            for segment in self.segments:
                group = {"genome": "", "segment": segment.name, "role": segment.role}[per]
                places.append(torch.arange(segment.size, device=self.device) + sizes[group])
                sizes[group] += segment.size
                groups.append(list(sizes).index(group))
            self._groups[per] = (
                self.per_gene(groups),
                torch.cat(places),
                torch.tensor([*sizes.values()]).to(self.device),
            )
        return self._groups[per]

    def checked(self, genomes: object, source: str) -> Tensor:
        """What the user's code gave as genomes, in the dtype and on the device of the space."""
        if isinstance(genomes, Tensor) and genomes.shape[1:] == (self.size,) and len(genomes):
            return genomes.to(self.device, self.dtype)
        came = f"shape {list(genomes.shape)}" if isinstance(genomes, Tensor) else f"a {type(genomes).__name__}"
        raise GaevoError(f"{source} must return a tensor of shape [count, {self.size}], but it returned {came}.")

    def for_user(self, genomes: Tensor) -> Tensor:
        """A permutation serves as indices. Rounding may have left an integer at -0."""
        return genomes.long() if self.is_permutation else genomes + 0 if self._rounds else genomes

    def free_genes(self, genomes: Tensor) -> Tensor | bool:
        """Which of their genes may be moved a little, and leave the `genomes` of the same kind."""
        return True

    def repair(self, genomes: Tensor) -> Tensor:
        """Round integer genes and clamp bounded ones, in place. For a permutation, each gene becomes its rank."""
        if self.is_permutation:
            places = torch.arange(self.size, dtype=genomes.dtype, device=self.device).expand_as(genomes)
            return genomes.scatter_(-1, genomes.argsort(dim=-1, stable=True), places)
        if self.discrete:
            genomes.round_()
        elif self._rounds:
            genomes.copy_(genomes.round().where(self.is_integer, genomes))
        return genomes.clamp_(self.low, self.high) if self.bounded else genomes

    @cached_property
    @untraced()
    def is_bias(self) -> Tensor:
        return self.per_gene([segment.role == "bias" for segment in self.segments])

    @cached_property
    @untraced()
    def units(self) -> Tensor:
        """What a step of 1 means for each gene: 1, or for a bounded gene the width of its range."""
        widths = self.span([0.0, 1.0])[1]
        return widths.where(widths > 0, 1)

    @cached_property
    @untraced()
    def is_bounded(self) -> Tensor:
        return self.per_gene([segment.is_bounded for segment in self.segments])

    @property
    def weight_scales(self) -> Tensor:
        """The usual size of each of a network's genes."""
        return self.per_gene([segment.usual_size for segment in self.segments])

    def units_near(self, genomes: Tensor) -> Tensor:
        """`units`, but for a large unbounded gene half its size, so that it can go further and come back."""
        return self.units.where(self.is_bounded, genomes.abs().div_(2).clamp_(min=1))

    def fold(self, points: Tensor) -> Tensor:
        """Genomes from `points`, which are in `units` and may be overwritten. Bounds act as mirrors.

        Clamping would leave a plateau beyond each bound, on which a strategy can lose its way.
        """
        if not self.bounded:
            return points
        width = self._width.clamp(min=1e-30)
        genes = points.mul_(self.units)
        mirrored = self._start + width - torch.remainder(genes - self._start, 2 * width).sub_(width).abs_()
        if self._has_open_sides:
            mirrored = mirrored.where(self.is_bounded, 2 * genes.clamp(self.low, self.high) - genes)
        return self.repair(genes.where((genes >= self.low) & (genes <= self.high), mirrored))


def _inwards(low: float, high: float) -> tuple[float, float]:
    """The bounds as float32, rounded so that they lie within themselves, if any float32 does."""
    below, above = np.float32(low), np.float32(high)
    first = float(below if float(below) >= low else np.nextafter(below, np.float32(math.inf)))
    last = float(above if float(above) <= high else np.nextafter(above, np.float32(-math.inf)))
    return (first, last) if first <= last else (float(below), float(above))
