"""NEAT's crossover and mutations, each for all the children at once.

New links go at the end of the list. Those that choose among the links need them in order, and so come first.
"""

import math

import torch
from torch import Tensor

from gaevo.algorithms.neat.links import Links, Networks, innovations, looked_up, sums
from gaevo.core.draws import Draws
from gaevo.core.wiring import IDS, Wiring

BLEND = 0.7  # The spread of a child's step from its mother's weights towards its father's, as a share of the way.
FINEST, SPARSEST = 0.03, 0.05  # The least share of `sigma` that a child takes, and of its weights that it changes.
SCALED, GAIN = (
    0.5,
    0.35,
)  # The share of children whose weights are all scaled, and the spread of the factor's logarithm.
LARGE_SCALE, PULL = (
    3.0,
    0.1,
)  # Larger weights are mostly scaled down. If only signs count, they would drift to infinity.
LEAST_SCALE = 0.1  # Smaller weights move as if they had this size.
NEW_BIAS = 0.3
TRIES = 8  # At finding two nodes that may be linked, and are not yet.


def crossed(parents: Networks, mothers: Tensor, fathers: Tensor, space: Wiring, draws: Draws) -> Networks:
    """Each child has its mother's wiring. Where its father has the same link, the weight is a blend of theirs."""
    counts = parents.link_counts()
    inherited = counts[mothers]
    owners = torch.repeat_interleave(inherited)
    shifts = (counts.cumsum(0) - counts)[mothers] - (inherited.cumsum(0) - inherited)
    rows = torch.arange(len(owners), device=owners.device) + shifts.index_select(0, owners)
    links = parents.links.at(rows)._replace(owners=owners)

    known, kinds = innovations(parents, space).unique(return_inverse=True)
    keys, order = (parents.links.owners * len(known) + kinds).sort()
    places = looked_up(keys, fathers.index_select(0, owners) * len(known) + kinds.index_select(0, rows))
    his = torch.cat([parents.links.weights[order], links.weights.new_zeros(1)]).index_select(0, places)
    shares = (BLEND * draws.normal(len(mothers))).index_select(0, owners) * (places < len(keys))
    return Networks(parents.ids[mothers], links._replace(weights=links.weights.lerp(his, shares)))


def perturbed(networks: Networks, sigma: float, draws: Draws) -> Networks:
    """Each network draws how many of its weights move, and how far, so that one setting serves coarse and fine work.

    The largest steps are `sigma` times the size of its weights. Scaling them all makes its nodes steeper or softer.
    """
    count, (owners, _, _, weights) = len(networks.ids), networks.links
    counts = networks.link_counts()
    scales = (sums(weights.square(), counts) / counts.clamp(min=1)).sqrt().clamp(min=LEAST_SCALE)
    sigmas = sigma * scales * FINEST ** draws.uniform(count)
    rates, pulls = SPARSEST ** draws.uniform(count), PULL * (scales / LARGE_SCALE).log().clamp(min=0)
    gains = (GAIN * draws.normal(count) - pulls).exp().where(draws.uniform(count) < SCALED, 1)
    moves = draws.uniform(len(owners)) < rates.index_select(0, owners)
    steps = sigmas.index_select(0, owners) * draws.normal(len(owners)) * moves
    return networks._replace(links=networks.links._replace(weights=weights * gains.index_select(0, owners) + steps))


def without_links(networks: Networks, chance: float, space: Wiring, draws: Draws) -> Networks:
    """Some lose a link, so that what is not needed can go. A hidden node keeps its last way in and its last way out."""
    ids, links = networks
    loses = draws.uniform(len(ids)) < chance
    rows = loses.index_select(0, links.owners).nonzero()[:, 0]
    own = links.at(rows)
    chosen = _one_of_each(own.owners, draws)
    lost, width = own.at(chosen), sum(space.shape)
    ways_in = (own.owners * width + own.targets)[own.sources > 0].bincount(minlength=len(ids) * width)
    ways_out = (own.owners * width + own.sources).bincount(minlength=len(ids) * width)
    is_last_in = (lost.targets < space.nodes) & (lost.sources > 0) & (ways_in[lost.owners * width + lost.targets] == 1)
    is_from_hidden = (lost.sources >= space.first_hidden) & (lost.sources < space.first_delayed)
    is_last_out = is_from_hidden & (ways_out[lost.owners * width + lost.sources] == 1)
    gone = rows[chosen[~(is_last_in | is_last_out)]]
    return Networks(ids, links._replace(weights=links.weights.index_fill(0, gone, 0)))


def with_new_links(networks: Networks, chance: float, space: Wiring, draws: Draws) -> Networks:
    ids, links = networks
    owners = (draws.uniform(len(ids)) < chance).nonzero()[:, 0]
    hidden = ids[owners].count_nonzero(1)[:, None]
    to_target, to_source = draws.pointers(space.shape[1], 2, len(owners), TRIES)

    def row(node: Tensor) -> Tensor:
        return node.where(node < hidden, node - hidden + space.nodes)

    targets, present = row((to_target * (hidden + space.outputs)).long()), space.first_hidden + hidden
    sources = (to_source * (present + (hidden + space.outputs) * bool(space.memory))).long()
    sources = sources.where(sources < present, space.first_delayed + row(sources - present))
    is_taken = torch.zeros(len(ids) * math.prod(space.shape), dtype=torch.bool, device=ids.device)
    is_taken.index_fill_(0, _place(*links[:3], space), True)
    is_free = space.is_allowed(hidden, targets, sources) & ~is_taken.take(
        _place(owners[:, None], targets, sources, space)
    )
    is_found, first = is_free.max(1, keepdim=True)
    new = Links(
        owners,
        targets.gather(1, first)[:, 0],
        sources.gather(1, first)[:, 0],
        draws.normal(len(owners)),
    )
    return Networks(ids, links.plus(new.at(is_found[:, 0].nonzero()[:, 0])))


def with_new_nodes(networks: Networks, chance: float, space: Wiring, draws: Draws) -> Networks:
    """A node splits a link. It takes the source with a weight of 1, and feeds the target with the old weight."""
    ids, links = networks
    hidden = ids.count_nonzero(1)
    grows = (draws.uniform(len(ids)) < chance) & (hidden < space.nodes)
    choices = (grows.index_select(0, links.owners) & (links.sources > 0) & (links.weights != 0)).nonzero()[:, 0]
    split = choices[_one_of_each(links.owners[choices], draws)]
    old = links.at(split)

    # Its place is anywhere after the source and before the target. Later nodes move up to make room.
    first = (old.sources - space.first_hidden + 1).clamp(min=0).where(old.sources < space.first_delayed, 0)
    last = old.targets.minimum(hidden[old.owners])
    place = first + (draws.uniform(len(split)) * (last - first + 1)).long()
    places = torch.full_like(hidden, space.nodes).index_copy(0, old.owners, place)
    new_ids = _new_ids(innovations(Networks(ids, old), space), ids[old.owners])
    slots = torch.arange(space.nodes, device=ids.device)
    ids = ids.roll(1, 1).where(slots > places[:, None], ids).index_put((old.owners, place), new_ids)
    links = _moved_up(links, places.index_select(0, links.owners), space)

    old = links.at(split)
    into = Links(old.owners, place, old.sources, torch.ones_like(old.weights))
    links = links._replace(sources=links.sources.index_copy(0, split, space.first_hidden + place))
    bias = Links(old.owners, place, torch.zeros_like(place), NEW_BIAS * draws.normal(len(split)))
    return Networks(ids, links.plus(into, bias) if space.has_bias else links.plus(into))


def _one_of_each(owners: Tensor, draws: Draws) -> Tensor:
    """The place of a random link of each network among these `owners`, which are in order."""
    counts = owners.unique_consecutive(return_counts=True)[1]
    return counts.cumsum(0) - counts + (draws.pointers(len(owners), len(counts)) * counts).long()


def _place(owners: Tensor, targets: Tensor, sources: Tensor, space: Wiring) -> Tensor:
    return (owners * space.shape[0] + targets) * space.shape[1] + sources


def _new_ids(split: Tensor, others: Tensor) -> Tensor:
    """From the innovations of the links that were `split`. Where the `others` have that id already, it is another."""
    usual = split % 2_147_483_647 * 48_271 % len(IDS)
    is_taken = (others == IDS.start + usual[:, None]).any(1)
    return IDS.start + (usual + is_taken * others.sum(1)) % len(IDS)


def _moved_up(links: Links, places: Tensor, space: Wiring) -> Links:
    """After a hidden node has been put in at each link's place."""

    def moves(node: Tensor) -> Tensor:
        return (node >= places) & (node < space.nodes)

    sources = links.sources + moves(links.sources - space.first_hidden)
    sources = sources + moves(links.sources - space.first_delayed) if space.memory else sources
    return links._replace(targets=links.targets + moves(links.targets), sources=sources)
