"""What evolution strategies share: a centre, samples around it, and restarts."""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import ClassVar

import torch
from torch import Generator, Tensor

from gaevo.algorithms.base import Algorithm
from gaevo.core.offspring import Offspring
from gaevo.core.space import Space
from gaevo.operators.noise import Noise

WIDEST = 10  # Times its first size, a step may grow with no sign that the score wants that.


class Strategy(Algorithm):
    """Remembers a distribution and no individuals. It moves freely, and `Space.fold` keeps genomes in bounds."""

    remembered: ClassVar[tuple[str, ...]] = (*Algorithm.remembered, "centre", "sigma", "age")
    centre: Tensor
    sigma: Tensor
    age: Tensor
    """Generations since the last start."""

    def __init__(self, space: Space, size: int, floats: int, generator: Generator, shared_noise: bool = True) -> None:
        super().__init__(space, size, floats + (0 if shared_noise else size * space.size))
        self.noise = Noise(space.size, space.device, generator, shared_noise)

    @abstractmethod
    def sample(self) -> Offspring:
        """Draw `size` points around the centre."""

    @abstractmethod
    def update(self, costs: Tensor) -> None:
        """Move the distribution toward the cheaper points of the last `sample`."""

    def starting_state(self) -> dict[str, Tensor]:
        """What is remembered at a start or a restart, by name."""
        centre = self.space.initialise(1)[0] / self.space.units
        return {"centre": centre, "age": centre.new_zeros(())}

    def start(self) -> None:
        vars(self).update(self.starting_state())

    def ask(self) -> Offspring:
        return Offspring(self.space.fold, self.sample()) if self.space.bounded else self.sample()

    def tell(self, costs: Tensor) -> None:
        self.age = self.age + 1
        self.update(costs)
        self.costs = costs
        self.generation += 1

    def restart_where(self, needed: Tensor) -> None:
        """Decided on the device: the new state is drawn whether or not it is needed."""
        for name, fresh in self.starting_state().items():
            setattr(self, name, fresh.where(needed, getattr(self, name)))

    def start_at(self, genome: Tensor) -> None:
        self.relocate(lambda count: genome[None])

    def relocate(self, draw: Callable[[int], Tensor]) -> None:
        self.centre = (draw(1)[0] / self.space.units).to(self.centre.dtype)

    def candidates(self) -> Tensor:
        return self.space.fold(self.centre.float()[None].clone())

    def population(self) -> Tensor:
        return self.ask()[:]

    def statistics(self) -> dict[str, Tensor]:
        strength = self.sigma.square().mean().sqrt()
        return {"diversity": strength, "mutation_strength": strength}


def hansen_size(genes: int) -> int:
    """Hansen's rule, which CMA-ES and SNES are tuned for."""
    return 4 + int(3 * math.log(genes))


def by_rank(values: Tensor, costs: Tensor) -> Tensor:
    """`values` `[P]` handed out in order from the cheapest. Equal costs share theirs equally."""
    ordered = costs.sort().values
    first, end = torch.searchsorted(ordered, costs), torch.searchsorted(ordered, costs, right=True)
    totals = torch.cat([values.new_zeros(1), values.cumsum(0)])
    return (totals[end] - totals[first]) / (end - first)
