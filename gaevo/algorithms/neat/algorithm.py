"""NEAT (Stanley and Miikkulainen, 2002): networks start with no hidden node, and grow."""

import math

import torch
from torch import Tensor

from gaevo.algorithms.base import Initial, Proposal, State
from gaevo.algorithms.neat.links import read, written
from gaevo.algorithms.neat.species import assigned
from gaevo.algorithms.neat.variation import K, crossed, perturbed, with_new_links, with_new_nodes
from gaevo.algorithms.population import PopulationAlgorithm
from gaevo.algorithms.strategy import by_rank
from gaevo.core.draws import Draws
from gaevo.core.errors import GaevoError
from gaevo.core.space import Space
from gaevo.core.wiring import Wiring
from gaevo.settings.kinds import Count, Fraction, Positive, Share

FIRST_THRESHOLD, THRESHOLD_STEP = K.get("t0", 3.0), 1.1
LEAST_WITH_ELITE = 5  # Offspring of a species, for its best to live on unchanged.


class Neat(PopulationAlgorithm):
    """The state has each network's `species`, and for each species its `leader`, its `best` cost and how `stale` that is.

    A generation's rows are the children, and then the elites.
    """

    space: Wiring
    compiles, on_host = False, True

    @staticmethod
    def default_size(genes: int) -> int:
        return 150

    def __init__(
        self,
        space: Space,
        population: int,
        *,
        nodes: Count,
        add_node: Share,
        add_link: Share,
        sigma: Positive,
        crossover_rate: Share,
        species: Count,
        survival: Fraction,
        stagnation: Count,
    ) -> None:
        """The space was made for `nodes`."""
        if not isinstance(space, Wiring):
            raise GaevoError(
                "algorithm=neat evolves networks, and these genes are none. Give a fitness inputs and outputs."
            )
        super().__init__(space, population, copies=4)
        self.add_node, self.add_link, self.sigma, self.crossover_rate = add_node, add_link, sigma, crossover_rate
        self.species, self.survival, self.stagnation = min(species, max(1, population // 8)), survival, stagnation
        self.shares_by_rank = torch.linspace(
            1, 1 / population, population, dtype=torch.float64, device=space.device
        ) ** K.get("pow", 1)

    def init(self, initial: Initial) -> State:
        genomes = self.space.repair(initial(self.size))
        none = genomes.new_empty(0, dtype=torch.float64)
        books = {"species.leaders": genomes[:0], "species.best": none, "species.stale": none.long()}
        return {"genomes": genomes, "threshold": none.new_full((), FIRST_THRESHOLD), **books}

    def relocate(self, state: State, initial: Initial) -> State:
        return self.init(initial)

    def breed(self, state: State, draws: Draws) -> Proposal:
        genomes, costs, species, space = state["genomes"], state["costs"], state["species"], self.space
        ranked, sizes = _by_species(species, costs), species.bincount()
        starts, offspring = sizes.cumsum(0) - sizes, self._offspring(state, sizes)
        has_elite = (offspring >= LEAST_WITH_ELITE) | (
            torch.arange(len(sizes), device=sizes.device) == species[costs.argmin()]
        )
        elites = ranked[starts[has_elite]]
        families = torch.repeat_interleave(offspring - has_elite.long())
        pairs = (draws.uniform(2, len(families)) * (self.survival * sizes).ceil()[families]).long()
        pairs[1] = pairs[1].where(draws.uniform(len(families)) < self.crossover_rate, pairs[0])
        # The better parent is the mother. Children of one size lie together, since a block is padded to its largest.
        pairs = ranked[starts[families] + pairs.sort(0).values]
        parents, pairs = pairs[:, space.hidden(genomes)[pairs[0]].argsort(stable=True)].unique(return_inverse=True)
        children = crossed(read(genomes[parents], space), pairs[0], pairs[1], space, draws)
        if K.get("late"):
            children = with_new_nodes(children, self.add_node, space, draws)
            children = with_new_links(children, self.add_link, space, draws)
            children = perturbed(children, self.sigma, draws)
        else:
            children = perturbed(children, self.sigma, draws)
            children = with_new_nodes(children, self.add_node, space, draws)
            children = with_new_links(children, self.add_link, space, draws)
        rows = torch.cat([written(children, space), genomes[elites]])
        return Proposal(rows, {"kept": elites}, 0 if self.noisy else len(elites))

    def survive(self, state: State, genomes: Tensor, costs: Tensor) -> State:
        if len(costs) < len(genomes):
            costs = torch.cat([costs, state["costs"][state["kept"]]])
        networks, threshold = read(genomes, self.space), state["threshold"]
        species = assigned(
            genomes, networks, costs, state["species.leaders"], threshold.item(), 2 * self.species, self.space
        )
        living, species, sizes = species.unique(return_inverse=True, return_counts=True)
        leaders = _by_species(species, costs)[sizes.cumsum(0) - sizes]
        before = _of_the_living(state["species.best"], living, math.inf)
        stale = (_of_the_living(state["species.stale"], living, 0) + 1) * (costs[leaders] >= before)
        books = {
            "species.leaders": genomes[leaders],
            "species.best": before.minimum(costs[leaders]),
            "species.stale": stale,
        }
        # The threshold follows the population, so as to keep about as many species as were asked for.
        threshold = (threshold * THRESHOLD_STEP ** ((len(living) > self.species) - (len(living) < self.species))).clamp(
            min=0.01
        )
        sizes = {"links": networks.link_counts(), "nodes": networks.ids.count_nonzero(1)}
        return {"genomes": genomes, "costs": costs, "species": species, "threshold": threshold, **books, **sizes}

    def progress(self, state: State) -> dict[str, Tensor]:
        means = {name: state[name].double().mean() for name in ("nodes", "links")}
        return {"species": state["species"].max().double() + 1, **means}

    def statistics(self, state: State, draws: Draws) -> dict[str, Tensor]:
        return {"species_threshold": state["threshold"]}

    def _offspring(self, state: State, sizes: Tensor) -> Tensor:
        """How many each species gets. Its members share their fitness, so that goes by their mean, and not their sum."""
        species, costs = state["species"], state["costs"]
        fitness = by_rank(self.shares_by_rank, costs)
        members = species == torch.arange(len(sizes), device=sizes.device)[:, None]
        is_best = members[:, costs.argmin()]
        shares = ((members * fitness).sum(1) / sizes).where((state["species.stale"] < self.stagnation) | is_best, 0)
        ends = (shares.cumsum(0) / shares.sum() * (self.size - 1)).round().long()
        return ends.diff(prepend=ends.new_zeros(1)) + is_best


def _by_species(species: Tensor, costs: Tensor) -> Tensor:
    """Everyone's row, species after species, and each of those from its best. Among equals the smaller row leads."""
    order = costs.argsort(stable=True)
    return order[species[order].argsort(stable=True)]


def _of_the_living(values: Tensor, living: Tensor, new: float) -> Tensor:
    return torch.cat([values, values.new_full((1,), new)])[living.clamp(max=len(values))]
