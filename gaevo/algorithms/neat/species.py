"""Networks that are alike compete among themselves, so that a new structure has time to tune its weights."""

import math

import torch
from torch import Tensor

from gaevo.algorithms.neat.links import Networks, innovations, looked_up, read, sums
from gaevo.algorithms.strategy import by_rank
from gaevo.core.wiring import Wiring

WEIGHT_SHARE = 0.4  # What a mean difference of 1 in the weights counts for, against one link that is not shared.


def distances(networks: Networks, keys: Tensor, others: Networks, space: Wiring) -> Tensor:
    """`[networks, others]`: the links that only one of two has, and how their shared ones differ.

    `keys` are the innovations of the `networks`.
    """
    known, kinds = innovations(others, space).unique(return_inverse=True)
    weights = networks.links.weights
    table = weights.new_zeros(len(known) + 1, len(others.ids))
    table[kinds, others.links.owners] = others.links.weights
    places, counts = looked_up(known, keys), networks.link_counts()
    theirs = table.index_select(0, places)
    is_shared = theirs.sign().abs_()
    shared, gaps = sums(is_shared, counts), sums(theirs.sub_(weights[:, None]).abs_().mul_(is_shared), counts)
    return counts[:, None] + others.link_counts() - 2 * shared + WEIGHT_SHARE * gaps / shared.clamp(min=1)


def assigned(
    genomes: Tensor, networks: Networks, costs: Tensor, leaders: Tensor, threshold: float, most: int, space: Wiring
) -> Tensor:
    """The species `[P]` of each of the `genomes`: that of the nearest of the `leaders`, or else a new one after those.

    The best of those that are beyond the `threshold` of every leader found new ones, up to `most` in all.
    """
    keys, table = innovations(networks, space), costs.new_full((len(genomes), 0), math.inf)
    if len(leaders):
        table = distances(networks, keys, read(leaders, space), space)
    strangers = (table > threshold).all(1).nonzero()[:, 0]
    hopefuls = strangers[costs[strangers].argsort(stable=True)[: max(0, most - len(leaders))]]
    if len(hopefuls):
        more = distances(networks, keys, read(genomes[hopefuls], space), space)
        is_near_a_better = (more[hopefuls] <= threshold).tril(-1).any(1)
        table = torch.cat([table, more[:, ~is_near_a_better]], 1)
    return table.argmin(1)


def ranked_within(species: Tensor, costs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Everyone's row, species after species and each from its best; and where each species starts, and its size."""
    order, sizes = costs.argsort(stable=True), species.bincount()
    return order[species[order].argsort(stable=True)], sizes.cumsum(0) - sizes, sizes


def offspring_of(species: Tensor, costs: Tensor, may_breed: Tensor, total: int) -> Tensor:
    """Each species' share of the `total`. Its members share their fitness, so its size earns it nothing.

    Fitness is by rank, so that it serves for a score of any sign and scale.
    """
    fitness = by_rank(torch.arange(len(costs), 0, -1, dtype=torch.float64, device=costs.device), costs)
    members = species == torch.arange(len(may_breed), device=species.device)[:, None]
    shares = (members * fitness).sum(1) / members.sum(1) * may_breed
    ends = (shares.cumsum(0) / shares.sum() * total).round().long()
    return ends.diff(prepend=ends.new_zeros(1))
