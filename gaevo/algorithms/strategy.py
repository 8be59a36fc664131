"""What evolution strategies share: a centre, samples around it, and restarts."""

import math
from abc import abstractmethod

import torch
from torch import Tensor

from gaevo.algorithms.base import Algorithm, Initial, Proposal, State
from gaevo.algorithms.population import root_mean_square
from gaevo.core.constraints import is_infeasible
from gaevo.core.draws import Draws
from gaevo.core.noise import Noise
from gaevo.core.offspring import Offspring, join
from gaevo.core.space import Space

WIDEST = 10  # Times its first size, a step may grow with no sign that the score wants that.
AVERAGED_SHARE = 0.1  # The average centre covers about this last share of the search.


class Strategy(Algorithm):
    """Its state is a distribution: a `centre`, a `sigma`, and its `age` in generations since the last start.

    The centre moves freely, and `Space.fold` keeps genomes in bounds.
    """

    keeps_genomes = False

    def __init__(self, space: Space, size: int, floats: int, sigma: float, shared_noise: bool) -> None:
        super().__init__(space, size, floats + (0 if shared_noise else size * space.size))
        self.first_sigma, self.shared_noise = sigma, shared_noise

    @abstractmethod
    def sample(self, state: State, noise: Noise) -> tuple[Offspring, State]:
        """`size` points around the centre, and notes for `tell` on how they were drawn."""

    def init(self, initial: Initial) -> State:
        centre = initial(1)[0] / self.space.units if self.space.bounded else initial(1)[0]
        return {"centre": centre, "sigma": self.first_sigmas(centre), "age": centre.new_zeros(())}

    def first_sigmas(self, centre: Tensor) -> Tensor:
        return torch.full_like(centre, self.first_sigma)

    def ask(self, state: State, draws: Draws) -> Proposal:
        points, notes = self.sample(state, Noise(self.row_size, draws, self.shared_noise))
        return Proposal(Offspring(self.space.fold, points) if self.space.bounded else points, notes)

    def candidates(self, state: State) -> Tensor:
        """The centre, and its recent `average` if that is kept."""
        centres = [state[name] for name in ("centre", "average") if name in state]
        return self.space.fold(torch.stack(centres).to(self.space.dtype))

    def statistics(self, state: State, draws: Draws) -> dict[str, Tensor]:
        return dict.fromkeys(["diversity", "mutation_strength"], root_mean_square(state["sigma"]))


def mirrored(state: State, normals: Tensor, count: int) -> Offspring:
    """A point for each of the `normals`, and then the mirror images of the first `count`."""
    centre, sigma = state["centre"], state["sigma"]
    ahead = Offspring(lambda rows: torch.addcmul(centre, sigma, rows), normals)
    return join(ahead, Offspring(lambda rows: torch.addcmul(centre, sigma, rows, value=-1), normals[:count]))


def descended(state: State, step: Tensor, age: Tensor, half_life: int | None) -> State:
    """The `centre` after an optimiser's `step`, which shrinks with the new `age`, and its `average`."""
    centre = state["centre"] - (step / (1 + age / half_life) if half_life else step)
    return {"centre": centre, "average": averaged(state["average"], centre, age), "age": age}


def averaged(average: Tensor, centre: Tensor, age: Tensor) -> Tensor:
    """The recent mean of the centre, in which the noise of its steps cancels."""
    return average.lerp(centre, 1 / (1 + AVERAGED_SHARE * (age - 1)))


def hansen_size(genes: int) -> int:
    """Hansen's rule, which CMA-ES and SNES are tuned for."""
    return 4 + int(3 * math.log(genes))


def by_rank(values: Tensor, costs: Tensor) -> Tensor:
    """`values` `[..., P]` handed out in order from the lowest cost. Equal costs share theirs equally."""
    ordered = costs.sort().values
    first, end = torch.searchsorted(ordered, costs), torch.searchsorted(ordered, costs, right=True)
    totals = torch.nn.functional.pad(values.cumsum(-1), (1, 0))
    return (totals.index_select(-1, end) - totals.index_select(-1, first)) / (end - first)


def sizes_or_ranks(costs: Tensor) -> Tensor:
    """The costs in float64; or their ranks if some are failures or infeasible, whose size means nothing."""
    ranks = by_rank(torch.arange(len(costs), dtype=torch.float64, device=costs.device), costs)
    return ranks.where((costs.isinf() | is_infeasible(costs)).any(), costs.double())
