"""Where the user has told the search to begin."""

import math
from collections.abc import Iterable

from torch import Tensor

from gaevo.core.errors import GaevoError
from gaevo.core.space import Space
from gaevo.core.state import Stateful


class Start(Stateful):
    """Distinct `genomes` `[count, genes]`, from the best once they are validated; none, if the user gave none."""

    remembered = ("genomes", "cost")

    def __init__(self, genomes: Tensor) -> None:
        self.genomes = genomes
        self.cost = math.nan
        """The best one's on validation."""


def checked_start(genomes: Tensor, space: Space) -> Tensor:
    """A genome or a population as distinct rows on the space's device, if they all belong to that space."""
    if genomes.dim() not in (1, 2) or not genomes.numel() or genomes.shape[-1] != space.size:
        raise GaevoError(
            f"start has the shape {list(genomes.shape)}, but this search has {space.size:,} genes. It must be a genome "
            f"[{space.size}] or a population [count, {space.size}], of the same model or genes. "
            "The population of low_rank_es holds factors and no genomes, so give that run's Result or folder."
        )
    genomes = genomes.reshape(-1, space.size).to(space.device, space.dtype)
    if space.is_large and genomes.amin().isfinite() and genomes.amax().isfinite():
        return distinct(genomes)
    repaired = space.repair(genomes.clone())  # A gene that is on a bound may move by float32's rounding.
    if space.is_permutation and not repaired.equal(genomes):
        raise GaevoError(f"start must hold each number from 0 to {space.size - 1} once, since it is a permutation.")
    if (wrong := ~(genomes.isfinite() & repaired.isclose(genomes, 2e-7, 0))).any():
        row, gene = wrong.nonzero()[0].tolist()
        raise GaevoError(
            f"gene {gene} of start is {genomes[row, gene].item():.9g}, but it must be finite, within its bounds, and "
            "whole if it is an integer."
        )
    return distinct(repaired)


def distinct(genomes: Tensor, known: Iterable[Tensor] = ()) -> Tensor:
    """The first of each set of equal rows, in their order, without those that are `known`."""
    if len(genomes) == 1:  # It may be too large to copy.
        return genomes[:0] if any(genomes[0].equal(genome) for genome in known) else genomes
    first = dict.fromkeys((genome.cpu().numpy().tobytes() for genome in known), -1)
    for index, row in enumerate(genomes.cpu().numpy()):
        first.setdefault(row.tobytes(), index)
    kept = [index for index in first.values() if index >= 0]
    return genomes if len(kept) == len(genomes) else genomes[kept]
