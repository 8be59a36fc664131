"""NEAT (Stanley and Miikkulainen, 2002): networks start with no hidden node, and grow."""

import math

import torch
from torch import Tensor

from gaevo.algorithms.base import Initial, Proposal, State
from gaevo.algorithms.neat.links import read, written
from gaevo.algorithms.neat.species import assigned, offspring_of, ranked_within
from gaevo.algorithms.neat.structure import pruned, with_new_links, with_new_nodes
from gaevo.algorithms.neat.weights import crossed, perturbed
from gaevo.algorithms.population import PopulationAlgorithm
from gaevo.core.devices import require_memory
from gaevo.core.draws import Draws
from gaevo.core.errors import GaevoError
from gaevo.core.space import Space
from gaevo.core.wiring import Wiring
from gaevo.settings.kinds import Count, Fraction, NonNegative, Positive, Share

FIRST_THRESHOLD, LEAST_THRESHOLD, THRESHOLD_STEP = 3.0, 0.01, 1.1
LEAST_WITH_ELITE = 5  # Offspring of a species, for its best to live on unchanged.
SPECIES_SLACK = 2  # There are never more than this many times the species that were asked for.
LEAST_IN_SPECIES = 8  # On average. A small population has fewer species than were asked for.
NO_NETWORK = (
    "algorithm=neat evolves networks, and this problem has none. For a fitness function of networks, set "
    "problem.inputs and problem.outputs, and leave out problem.genes."
)


class Neat(PopulationAlgorithm):
    """The state has each network's `species`, and for each of those a leader, a best cost and how stale that is.

    Selection goes by the `charged` costs, with the parsimony. A generation's rows are the children, then the elites.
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
        remove_node: Share,
        remove_link: Share,
        parsimony: NonNegative,
        sigma: Positive,
        crossover_rate: Share,
        species: Count,
        survival: Fraction,
        stagnation: Count,
    ) -> None:
        """The `space` has been made with room for `nodes`."""
        if not isinstance(space, Wiring):
            raise GaevoError(NO_NETWORK)
        require_memory(4 * population * space.size, space.device, "the padded networks", "Lower algorithm.nodes.")
        super().__init__(space, population, copies=4)
        self.add_node, self.add_link, self.remove_node, self.remove_link = add_node, add_link, remove_node, remove_link
        self.sigma, self.crossover_rate, self.parsimony = sigma, crossover_rate, parsimony
        self.species = min(species, max(1, population // LEAST_IN_SPECIES))
        self.survival, self.stagnation = survival, stagnation

    def init(self, initial: Initial) -> State:
        genomes = self.space.repair(initial(self.size))
        none = genomes.new_empty(0, dtype=torch.float64)
        books = {"species.leaders": genomes[:0], "species.best": none, "species.stale": none.long()}
        return {"genomes": genomes, "threshold": none.new_full((), FIRST_THRESHOLD), **books}

    def relocate(self, state: State, initial: Initial) -> State:
        return self.init(initial)

    def breed(self, state: State, draws: Draws) -> Proposal:
        genomes, space = state["genomes"], self.space
        elites, pairs = self._selected(state, draws)
        # Children of one size lie together, since a block is padded to its largest.
        pairs = pairs[:, space.hidden(genomes)[pairs[0]].argsort(stable=True)]
        parents, (mothers, fathers) = pairs.unique(return_inverse=True)
        children = crossed(read(genomes[parents], space), mothers, fathers, space, draws)
        children = perturbed(children, self.sigma, draws)
        children = pruned(children, self.remove_node, self.remove_link, space, draws)
        children = with_new_nodes(children, self.add_node, space, draws)
        children = with_new_links(children, self.add_link, space, draws)
        rows = torch.cat([written(children, space), genomes[elites]])
        return Proposal(rows, {"kept": elites}, 0 if self.noisy else len(elites))

    def survive(self, state: State, genomes: Tensor, costs: Tensor) -> State:
        if len(costs) < len(genomes):
            costs = torch.cat([costs, state["costs"][state["kept"]]])
        networks, threshold = read(genomes, self.space), state["threshold"]
        links = networks.link_counts()
        charged = costs.double() + self.parsimony * links.double()
        leaders, most = state["species.leaders"], SPECIES_SLACK * self.species
        species = assigned(genomes, networks, charged, leaders, threshold.item(), most, self.space)
        living, species = species.unique(return_inverse=True)
        ranked, starts, _ = ranked_within(species, charged)
        best, before = charged[ranked[starts]], _of_the_living(state["species.best"], living, math.inf)
        # The threshold follows the population, so as to keep about as many species as were asked for.
        surplus = max(-1, min(1, len(living) - self.species))
        return {
            "genomes": genomes,
            "costs": costs,
            "charged": charged,
            "species": species,
            "species.leaders": genomes[ranked[starts]],
            "species.best": before.minimum(best),
            "species.stale": (_of_the_living(state["species.stale"], living, 0) + 1).masked_fill(best < before, 0),
            "threshold": (threshold * THRESHOLD_STEP**surplus).clamp(min=LEAST_THRESHOLD),
            "links": links,
            "was_full": networks.ids[:, -1].any() | state.get("was_full", False),
        }

    def candidates(self, state: State) -> Tensor:
        return super().candidates(state | {"costs": state["charged"]} if "charged" in state else state)

    def progress(self, state: State) -> dict[str, Tensor]:
        nodes, links = self.space.hidden(state["genomes"]).double().mean(), state["links"].double().mean()
        return {"species": state["species"].max().double() + 1, "nodes": nodes, "links": links}

    def statistics(self, state: State, draws: Draws) -> dict[str, Tensor]:
        return {"species_threshold": state["threshold"]}

    def notices(self, state: State) -> list[str]:
        if not state.get("was_full"):
            return []
        return [
            f"A network has reached the limit of {self.space.nodes} hidden nodes. For larger ones, raise "
            "algorithm.nodes in a run that has this one as its start. For smaller ones, set algorithm.parsimony."
        ]

    def _selected(self, state: State, draws: Draws) -> tuple[Tensor, Tensor]:
        """The rows of the elites, and `[2, children]` those of each child's parents, the better one first."""
        species, costs = state["species"], state["charged"]
        ranked, starts, sizes = ranked_within(species, costs)
        has_the_best = torch.arange(len(sizes), device=sizes.device) == species[costs.argmin()]
        may_breed = (state["species.stale"] < self.stagnation) | has_the_best
        offspring = offspring_of(species, costs, may_breed, self.size - 1) + has_the_best
        has_elite = (offspring >= LEAST_WITH_ELITE) | has_the_best
        families = torch.repeat_interleave(offspring - has_elite.long())
        ranks = (draws.uniform(2, len(families)) * (self.survival * sizes).ceil()[families]).long()
        ranks[1] = ranks[1].where(draws.uniform(len(families)) < self.crossover_rate, ranks[0])
        return ranked[starts[has_elite]], ranked[starts[families] + ranks.sort(0).values]


def _of_the_living(values: Tensor, living: Tensor, new: float) -> Tensor:
    """Those of the `living` species, with `new` for one that has just been founded."""
    return torch.cat([values, values.new_full((1,), new)])[living.clamp(max=len(values))]
