"""What the engine asks of a problem."""

import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from torch import Generator, Tensor, nn

from gaevo.space import Space
from gaevo.state import Stateful

Cases = tuple[Tensor, ...]


class Measure(NamedTuple):
    """A named score and its direction. The only place where a sign is changed."""

    name: str
    maximise: bool

    def cost(self, scores: Tensor) -> Tensor:
        """Lower is better, and whatever is not finite, of either sign, is worst of all."""
        return (-scores if self.maximise else scores).nan_to_num(math.inf, math.inf, math.inf)

    def flip(self, value: Any) -> Any:
        """A finite cost as the user's own score, or the other way round."""
        return 0 - value if self.maximise else value


class Report(NamedTuple):
    """The champion on test cases: its objective, the standard error of that, and other figures."""

    objective: float
    error: float
    metrics: dict[str, float]


def mean_and_error(values: Tensor) -> tuple[float, float]:
    """The mean of independent measurements, and its standard error."""
    values = values.double().flatten()
    return values.mean().item(), (values.std() / math.sqrt(len(values))).item() if len(values) > 1 else math.nan


def genes_as_text(genome: Tensor) -> str:
    return f"[{', '.join(f'{gene:.4g}' for gene in genome[:8].tolist())}{', ...' if len(genome) > 8 else ''}]"


class Problem(Stateful, ABC):
    space: Space

    fitness: Measure
    """What `score` gives: it steers the search."""

    objective: Measure
    """What `validate` and `test` give: it picks the champion, and is reported."""

    noisy = False
    """Whether a genome's score changes from one generation to the next."""

    own_cases = False
    """Whether each tensor of the cases has a row for each individual. Otherwise all share them."""

    takes_low_rank = False
    """Whether `score` can be given a `LowRank` in place of genomes."""

    footprint = 0
    """How many numbers the largest tensor holds while one individual is scored."""

    def draw_cases(self, count: int, generator: Generator) -> Cases:
        """This generation's cases, for `count` individuals."""
        return ()

    @abstractmethod
    def score(self, genomes: Tensor, cases: Cases) -> Tensor:
        """The fitness `[P]` of `genomes` `[P, genes]`. A pure function, with no trip to the host."""

    @abstractmethod
    def validate(self, genomes: Tensor) -> Tensor:
        """The objective `[P]` of a few genomes, on cases that never change."""

    def champion(self, genome: Tensor) -> nn.Sequential | Tensor:
        """What the user takes away, on the CPU: a network in eval mode, or else the genome."""
        return genome.cpu()

    @abstractmethod
    def test(self, champion: Any) -> Report:
        """Measure what `champion` returned, on cases that chose nothing or on the whole domain."""

    @abstractmethod
    def sample(self, genome: Tensor, turn: int) -> str:
        """One line that shows the genome at work. Another `turn` may show another case."""
