"""What the engine asks of an algorithm."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import torch
from torch import Tensor

from gaevo.algorithms.walls import LEADERS, Walls
from gaevo.core.devices import require_memory
from gaevo.core.offspring import Offspring
from gaevo.core.space import Space
from gaevo.core.state import Stateful


class Algorithm(Stateful, ABC):
    """Evolves `size` individuals in `space`, with the help of `floats` numbers of memory."""

    remembered: ClassVar[tuple[str, ...]] = ("generation", "costs")

    objectives = 1
    """With more, `tell` takes `[P, objectives]`, and `costs` are those of the first."""

    noisy = False
    """Whether scores change from one generation to the next. A run may find that out late, and set it then."""

    @staticmethod
    def default_size(genes: int) -> int:
        return 256

    @staticmethod
    def least_size(**settings: Any) -> int:
        """The smallest population that is worth having, with these settings."""
        return 8

    def __init__(self, space: Space, size: int, floats: int) -> None:
        require_memory(
            floats + 32 * size,  # Costs, ranks and indices.
            space.device,
            f"a population of {size:,} with {space.size:,} genes",
            "Lower population or the number of genes (model.hidden), or use algorithm=low_rank_es.",
        )
        self.space, self.size, self.floats = space, size, floats
        self.row_size = space.size  # How many numbers describe an individual.
        self.generation = 0
        self.costs = torch.empty(0, device=space.device)  # The population's, as of the last `tell`.

    @abstractmethod
    def ask(self) -> Offspring:
        """Make every random draw, and return the individuals to score. Changes nothing remembered."""

    @abstractmethod
    def tell(self, costs: Tensor) -> None:
        """Take the cost of each individual of the offspring: lower is better, and a failure is `+inf`."""

    @abstractmethod
    def relocate(self, draw: Callable[[int], Tensor]) -> None:
        """Go on from somewhere else, after a generation that had no finite score. `draw` gives that many genomes."""

    @abstractmethod
    def candidates(self) -> Tensor:
        """The few genomes `[count, genes]` that deserve validation, the likeliest first."""

    @abstractmethod
    def population(self) -> Tensor:
        """A row for each individual. An algorithm that keeps none draws them."""

    @abstractmethod
    def statistics(self) -> dict[str, Tensor]:
        """`diversity` and `mutation_strength`, for the dashboard. Draws no random number."""

    def start_at(self, genome: Tensor) -> None:
        """Told the best of the user's starting points, before the first generation."""
        return

    def front(self) -> list[tuple[Tensor, Tensor]]:
        """With several objectives, `candidates` and their costs in each."""
        return []

    def repaired(self, offspring: Offspring) -> Offspring:
        return Offspring(self.space.repair, offspring) if self.space.bounded else offspring


class PopulationAlgorithm(Algorithm):
    """An algorithm that remembers its individuals, and needs memory for `copies` of them."""

    remembered: ClassVar[tuple[str, ...]] = (*Algorithm.remembered, "genomes", "walls")

    def __init__(self, space: Space, size: int, copies: int) -> None:
        super().__init__(space, size, (copies * size + 8) * space.size)
        self.walls = Walls(space)
        self.genomes = torch.empty(0, space.size, device=space.device)
        self.sample = min(256, max(8, 2**18 // space.size))  # Enough individuals for the dashboard.

    def relocate(self, draw: Callable[[int], Tensor]) -> None:
        if not self.costs.isfinite().any():  # Otherwise there are survivors to go on from.
            self.genomes = draw(self.size)
            self.walls.enclose(self.genomes, self.costs)

    def candidates(self) -> Tensor:
        return self.genomes[self.costs.topk(min(LEADERS, len(self.costs)), largest=False).indices]

    def population(self) -> Tensor:
        return self.genomes

    def statistics(self) -> dict[str, Tensor]:
        sample = self.genomes[:: max(1, self.size // self.sample)]
        statistics = {"diversity": (sample - sample.nanmean(0)).square().nanmean().sqrt()}
        strength = self.mutation_strength()
        return statistics if strength is None else statistics | {"mutation_strength": strength}

    def mutation_strength(self) -> Tensor | None:
        """The root mean square of the last generation's mutations, where that is known."""
        return None
