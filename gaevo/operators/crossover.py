"""Crossover: from `mothers` and `fathers`, `[count, genes]` each, as many children."""

from typing import Literal

import torch
from torch import Tensor

from gaevo.core.draws import Draws
from gaevo.core.errors import GaevoError
from gaevo.core.noise import Noise
from gaevo.core.offspring import Offspring
from gaevo.core.space import Space
from gaevo.core.tracing import is_compiling
from gaevo.settings.kinds import NonNegative, Share


def uniform(mothers: Offspring, fathers: Offspring, *, rate: Share, noise: Noise) -> Offspring:
    """Each gene is the father's with chance `rate`."""
    return Offspring(_either, mothers, fathers, noise.uniform(len(mothers), lambda draw: draw.lt_(rate)))


def blend(mothers: Offspring, fathers: Offspring, *, alpha: NonNegative, noise: Noise) -> Offspring:
    """BLX-α (Eshelman and Schaffer, 1993): uniform between the parents, and `alpha` of their gap beyond."""
    weights = noise.uniform(len(mothers), lambda draw: draw * (1 + 2 * alpha) - alpha)
    return Offspring(_mix, mothers, fathers, weights)


def sbx(mothers: Offspring, fathers: Offspring, *, eta: NonNegative, noise: Noise) -> Offspring:
    """Simulated binary crossover (Deb and Agrawal, 1995). Each gene lands near either parent's."""

    def spread(draw: Tensor) -> Tensor:
        return torch.where(draw <= 0.5, 2 * draw, 0.5 / (1 - draw)) ** (1 / (eta + 1))

    def cross(mother: Tensor, father: Tensor, beta: Tensor, side: Tensor) -> Tensor:
        return mother.lerp_(father, 0.5 + side * beta)

    sides = noise.uniform(len(mothers), lambda draw: draw.round() - 0.5)
    return Offspring(cross, mothers, fathers, noise.uniform(len(mothers), spread), sides)


def one_point(
    mothers: Offspring,
    fathers: Offspring,
    *,
    per: Literal["genome", "segment", "role"],
    space: Space,
    draws: Draws,
) -> Offspring:
    """The mother's genes before a cut and the father's after it, with one cut `per` group of genes."""
    groups, places, sizes = space.groups(per)
    cuts = 1 + (draws.pointers(space.size, len(mothers), len(sizes)) * (sizes - 1)).long()

    def cross(mother: Tensor, father: Tensor, cut: Tensor) -> Tensor:
        return torch.where(places < cut.index_select(1, groups), mother, father)

    return Offspring(cross, mothers, fathers, cuts)


def two_point(mothers: Offspring, fathers: Offspring, *, space: Space, draws: Draws) -> Offspring:
    """The father's genes between two cuts, and the mother's outside them."""
    places = torch.arange(space.size, device=space.device)
    cuts = draws.integers(space.size + 1, len(mothers), 2)

    def cross(mother: Tensor, father: Tensor, cut: Tensor) -> Tensor:
        return torch.where((places < cut[:, :1]) == (places < cut[:, 1:]), mother, father)

    return Offspring(cross, mothers, fathers, cuts)


def order(mothers: Offspring, fathers: Offspring, *, space: Space, draws: Draws) -> Offspring:
    """For permutations (Davis, 1985): the mother's genes between two cuts, and the rest in the father's order."""
    if not space.is_permutation:
        raise GaevoError("order crossover is for a permutation, and these genes are not one. Choose another.")
    places = torch.arange(space.size, device=space.device)
    cuts = draws.integers(space.size + 1, len(mothers), 2)

    def cross(mother: Tensor, father: Tensor, cut: Tensor) -> Tensor:
        is_kept = (places < cut[:, :1]) != (places < cut[:, 1:])
        is_taken = torch.zeros_like(is_kept).scatter(1, mother.long(), is_kept).gather(1, father.long())
        # The father's genes that the child lacks are moved to the front, and its free places take them in turn.
        lacking = father.scatter(1, (~is_taken).cumsum(1).sub(1).masked_fill(is_taken, space.size - 1), father)
        return mother.where(is_kept, lacking.gather(1, (~is_kept).cumsum(1).sub(1).clamp(min=0)))

    return Offspring(cross, mothers, fathers, cuts)


def auto(mothers: Offspring, fathers: Offspring, *, rate: Share, space: Space, noise: Noise) -> Offspring:
    """`order` for a permutation, and elsewhere `uniform`."""
    if space.is_permutation:
        return order(mothers, fathers, space=space, draws=noise.draws)
    return uniform(mothers, fathers, rate=rate, noise=noise)


def column_shuffle(mothers: Offspring, fathers: Offspring, *, draws: Draws) -> Tensor:
    """The mothers, with each gene shuffled among them on its own. Fathers play no part."""
    return shuffle_columns(mothers[:], draws)


def shuffle_columns(genomes: Tensor, draws: Draws, probabilities: Tensor | float = 1.0) -> Tensor:
    """Shuffle each column of `genomes` in place. `probabilities` `[count]` are those of a row's gene taking part."""
    for columns in genomes.T.split(max(1, 2**20 // len(genomes))):  # Sorting takes several times their size.
        numbers = draws.uniform(*columns.shape)
        stays = numbers >= probabilities
        # Both orders end with the genes that stay, row by row, so those are put back where they were.
        sources = (numbers / probabilities).masked_fill_(stays, 2).argsort(dim=1, stable=True)
        columns.scatter_(1, stays.byte().argsort(dim=1, stable=True), columns.gather(1, sources))
    return genomes


def _either(mother: Tensor, father: Tensor, is_fathers: Tensor) -> Tensor:
    # Interpolating by 0 or 1 is exact, and eagerly it is faster than `where`.
    return father.where(is_fathers > 0, mother) if is_compiling() else mother.lerp_(father, is_fathers)


def _mix(mother: Tensor, father: Tensor, weight: Tensor) -> Tensor:
    return mother.lerp_(father, weight)
