"""A random number for each gene of each individual, without drawing that many."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from gaevo.core.devices import block_floats
from gaevo.core.draws import Draws
from gaevo.core.tracing import materialised

Transform = Callable[[Tensor], Tensor]

SHARED_DRAWS = 4096  # Windows lie as far apart as this many draws allow; small populations share none.


@dataclass(frozen=True)
class Noise:
    """Draws `[count, genes]` tables whose rows are overlapping windows of one short draw.

    This is the noise table of Salimans et al. (2017), drawn afresh each time. Within a row the
    numbers are independent, so each individual's distribution is exact. A `transform` is applied to
    the short draw, where it costs next to nothing. The tables are for reading only.
    """

    genes: int
    draws: Draws
    shared: bool = True

    def normal(self, count: int, transform: Transform | None = None) -> Tensor:
        return self._windows(self.draws.normal, count, transform)

    def uniform(self, count: int, transform: Transform | None = None) -> Tensor:
        return self._windows(self.draws.uniform, count, transform)

    def _windows(self, draw: Callable[..., Tensor], count: int, transform: Transform | None) -> Tensor:
        stride = min(self.genes, max(1, SHARED_DRAWS // count)) if self.shared else self.genes
        table = draw((count - 1) * stride + self.genes)
        return materialised(transform(table) if transform else table).unfold(0, self.genes, stride)


def weighted_sum(weights: Tensor, table: Tensor, power: int = 1) -> Tensor:
    """`weights @ table**power`, a few columns at a time, since a product writes the windows out."""
    pieces = table.split(max(64, block_floats(table.device) // 4 // len(table)), 1)
    return torch.cat([weights @ (piece.contiguous() if power == 1 else piece**power) for piece in pieces])
