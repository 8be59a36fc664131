"""The mutations that change the wiring, each for all the children at once.

New links go at the end of the list. Those that choose among the links need them in order, so `pruned` comes first,
then `with_new_nodes`, and then `with_new_links`.
"""

import torch
from torch import Tensor

from gaevo.algorithms.neat.links import Links, Networks, innovations, looked_up, places_of
from gaevo.core.draws import Draws
from gaevo.core.wiring import IDS, Wiring

NEW_BIAS = 0.3  # The spread of a new node's.
TRIES = 8  # At finding two nodes that may be linked, and are not yet.
MODULUS, MULTIPLIER = 2**31 - 1, 48_271  # Lehmer's generator, which here scatters innovations over the ids.


def pruned(networks: Networks, node_chance: float, link_chance: float, space: Wiring, draws: Draws) -> Networks:
    """Some lose a hidden node with its links, and some one link. None does if that would cut another node off."""
    ids, links = networks
    hidden, (for_node, for_link, which) = ids.count_nonzero(1), draws.uniform(3, len(ids))
    loses_node = (for_node < node_chance) & (hidden > 0)
    places = (which * hidden).long().where(loses_node, space.nodes)
    own_places = places.index_select(0, links.owners)
    is_lost = (links.targets == own_places) | (links.sources == space.first_hidden + own_places)
    is_lost = (is_lost | (links.sources == space.first_delayed + own_places)) & (own_places < space.nodes)
    is_lost[_one_link_each(links, ((for_link < link_chance) & ~loses_node).index_select(0, links.owners), draws)] = True

    slots = torch.arange(space.nodes, device=ids.device)
    must_stay = (slots < hidden[:, None]) & (slots != places[:, None])
    is_safe = (_are_in_use(links, ~is_lost, len(ids), space) | ~must_stay).all(1)
    links = links.at((~(is_lost & is_safe.index_select(0, links.owners))).nonzero()[:, 0])
    places = places.where(is_safe, space.nodes)
    ids = ids.roll(-1, 1).masked_fill(slots == space.nodes - 1, 0).where(slots >= places[:, None], ids)
    return Networks(ids, _moved(links, places, -1, space))


def with_new_nodes(networks: Networks, chance: float, space: Wiring, draws: Draws) -> Networks:
    """A node splits a link. It takes the source with a weight of 1, and feeds the target with the old weight."""
    ids, links = networks
    hidden = ids.count_nonzero(1)
    grows = (draws.uniform(len(ids)) < chance) & (hidden < space.nodes)
    split = _one_link_each(links, grows.index_select(0, links.owners) & (links.sources > 0), draws)
    old = links.at(split)

    # Its place is anywhere after the source and before the target. Later nodes move up to make room.
    first = (old.sources - space.first_hidden + 1).clamp(min=0).where(old.sources < space.first_delayed, 0)
    last = old.targets.minimum(hidden[old.owners])
    place = first + (draws.uniform(len(split)) * (last - first + 1)).long()
    places = torch.full_like(hidden, space.nodes).index_copy(0, old.owners, place)
    new_ids = _new_ids(innovations(Networks(ids, old), space), ids[old.owners])
    slots = torch.arange(space.nodes, device=ids.device)
    ids = ids.roll(1, 1).where(slots > places[:, None], ids).index_put((old.owners, place), new_ids)
    links = _moved(links, places, 1, space)

    into = Links(old.owners, place, links.sources[split], torch.ones_like(old.weights))
    bias = Links(old.owners, place, torch.zeros_like(place), NEW_BIAS * draws.normal(len(split)))
    links = links._replace(sources=links.sources.index_copy(0, split, space.first_hidden + place))
    return Networks(ids, links.plus(into, bias) if space.has_bias else links.plus(into))


def with_new_links(networks: Networks, chance: float, space: Wiring, draws: Draws) -> Networks:
    """A network draws a few pairs of its nodes, and links the first that may be linked and are not yet."""
    ids, links = networks
    grows = draws.uniform(len(ids)) < chance
    owners = grows.nonzero()[:, 0]
    hidden = ids[owners].count_nonzero(1)[:, None]
    to_target, to_source = draws.pointers(space.shape[1], 2, len(owners), TRIES)

    def row(node: Tensor) -> Tensor:
        """Of a node that is numbered as if there were no free places."""
        return node.where(node < hidden, node - hidden + space.nodes)

    nodes, undelayed = hidden + space.outputs, space.first_hidden + hidden
    targets = row((to_target * nodes).long())
    sources = (to_source * (undelayed + nodes if space.memory else undelayed)).long()
    sources = sources.where(sources < undelayed, space.first_delayed + row(sources - undelayed))
    taken = places_of(*links[:3], space)[grows.index_select(0, links.owners)].sort().values
    is_new = looked_up(taken, places_of(owners[:, None], targets, sources, space).flatten()) == len(taken)
    is_found, first = (is_new.view_as(targets) & space.is_allowed(hidden, targets, sources)).max(1, keepdim=True)
    new = Links(owners, targets.gather(1, first)[:, 0], sources.gather(1, first)[:, 0], draws.normal(len(owners)))
    return Networks(ids, links.plus(new.at(is_found[:, 0].nonzero()[:, 0])))


def _one_link_each(links: Links, is_eligible: Tensor, draws: Draws) -> Tensor:
    """The row of a random eligible link of each network that has any."""
    rows = is_eligible.nonzero()[:, 0]
    counts = links.owners[rows].unique_consecutive(return_counts=True)[1]
    return rows[counts.cumsum(0) - counts + (draws.pointers(len(rows), len(counts)) * counts).long()]


def _are_in_use(links: Links, counts: Tensor, networks: int, space: Wiring) -> Tensor:
    """`[networks, nodes]`: whether, by the links that count, each is fed by more than a bias, and feeds a later one."""

    def has_any(nodes: Tensor, counts: Tensor) -> Tensor:
        nodes = nodes.where(counts & (nodes >= 0) & (nodes < space.nodes), space.nodes)
        marks = counts.new_zeros(networks * (space.nodes + 1))
        return marks.index_fill_(0, links.owners * (space.nodes + 1) + nodes, True).view(networks, -1)[:, :-1]

    return has_any(links.targets, counts & (links.sources > 0)) & has_any(links.sources - space.first_hidden, counts)


def _new_ids(split: Tensor, others: Tensor) -> Tensor:
    """From the innovations of the links that were `split`. Where the `others` have that id already, it is another."""
    usual = split % MODULUS * MULTIPLIER % len(IDS)
    is_taken = (others == IDS.start + usual[:, None]).any(1)
    return IDS.start + (usual + is_taken * others.sum(1)) % len(IDS)


def _moved(links: Links, places: Tensor, step: int, space: Wiring) -> Links:
    """After each network's hidden nodes, from its one of the `places` on, have moved by a `step`."""
    places = places.index_select(0, links.owners)

    def steps(node: Tensor) -> Tensor:
        return step * ((node >= places) & (node < space.nodes))

    sources = links.sources + steps(links.sources - space.first_hidden)
    sources = sources + steps(links.sources - space.first_delayed) if space.memory else sources
    return links._replace(targets=links.targets + steps(links.targets), sources=sources)
