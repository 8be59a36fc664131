"""A population's links as one list, in which breeding meets no padding."""

from typing import NamedTuple

import torch
from torch import Tensor

from gaevo.core.wiring import IDS, Wiring

NAMES = 2 * IDS.stop  # A hidden node's name is its id, and the others' come after those. With a delay it is this more.


class Links(NamedTuple):
    """Each link's network, its row and column in that network's matrix, and its weight: `[links]` each."""

    owners: Tensor
    targets: Tensor
    sources: Tensor
    weights: Tensor

    def at(self, rows: Tensor) -> "Links":
        return Links(*(column.index_select(0, rows) for column in self))

    def plus(self, *others: "Links") -> "Links":
        return Links(*map(torch.cat, zip(self, *others)))


class Networks(NamedTuple):
    ids: Tensor
    """Those of the hidden nodes, `[P, nodes]`, with 0 for a free place."""
    links: Links

    def link_counts(self) -> Tensor:
        return self.links.owners.bincount(minlength=len(self.ids))


def read(genomes: Tensor, space: Wiring) -> Networks:
    """The links are in the order of their owners."""
    ids, weights = space.views(genomes)
    rows, columns = space.places(space.most_hidden(genomes))
    used = weights.index_select(1, rows)
    used = used if space.memory else used[:, :, : len(columns)]
    owners, places, sources = used.nonzero().T.contiguous()
    return Networks(ids.long(), Links(owners, rows[places], sources, used[owners, places, sources]))


def written(networks: Networks, space: Wiring) -> Tensor:
    """Their genomes."""
    genomes = torch.zeros(len(networks.ids), space.size, device=space.device)
    genomes[:, : space.nodes] = networks.ids
    genomes.view(-1).index_copy_(0, places_of(*networks.links[:3], space), networks.links.weights)
    return genomes


def places_of(owners: Tensor, targets: Tensor, sources: Tensor, space: Wiring) -> Tensor:
    """Where such links lie among all the genes of a population."""
    return owners * space.size + space.nodes + targets * space.shape[1] + sources


def innovations(networks: Networks, space: Wiring) -> Tensor:
    """A number for each link, which is the same in any network that links the same two nodes.

    A hidden node's id follows from the link that it split, so no counter or table has to be kept.
    """
    ids, (owners, targets, sources, _) = networks
    fixed = IDS.stop + torch.arange(space.outputs + space.first_hidden, device=ids.device).expand(len(ids), -1)
    of_targets = torch.cat([ids, fixed[:, : space.outputs]], 1)
    of_sources = torch.cat([fixed[:, space.outputs :], ids, NAMES + of_targets[:, : space.memory]], 1)
    source_names = of_sources.take(owners * space.shape[1] + sources)
    return source_names * NAMES + of_targets.take(owners * space.shape[0] + targets)


def looked_up(keys: Tensor, wanted: Tensor) -> Tensor:
    """The place of each of the `wanted` among the sorted `keys`; or `len(keys)`, where it is not there."""
    places = torch.searchsorted(keys, wanted)
    is_there = torch.cat([keys, keys.new_full((1,), -1)]).index_select(0, places) == wanted
    return places.where(is_there, len(keys))


def sums(values: Tensor, counts: Tensor) -> Tensor:
    """Each network's sum of `values` `[links, ...]`, which lie in the order of their owners."""
    return torch.segment_reduce(values, "sum", lengths=counts, unsafe=True)
