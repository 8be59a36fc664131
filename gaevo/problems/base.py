"""What the engine asks of a problem."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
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


class Picture(NamedTuple):
    """What to draw, as data: a grid with a row for each y and a column for each x, or else points `[[x], [y]]`."""

    title: str
    x_label: str
    y_label: str
    grid: list[list[float]] | None = None
    labels: Sequence[str] | None = None
    points: list[list[float]] | None = None
    diagonal: bool = False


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

    others: tuple[Measure, ...] = ()
    """Further objectives. With any, `score` and `validate` give `[P, objectives]`, and the run keeps a front."""

    carried = 0
    """How many numbers it trains for a genome. If any, a row from `score` is the genome, those, and only then the
    scores, and such rows are the candidates."""

    noisy = False
    """Whether a genome's score changes from one generation to the next."""

    own_cases = False
    """Whether each tensor of the cases has a row for each individual. Otherwise all share them."""

    takes_low_rank = False
    """Whether `score` can be given a `LowRank` in place of genomes."""

    dtype = torch.float32
    """Of its scores."""

    divisible = False
    """Whether ranks may share out a population that fits in one block."""

    footprint = 0
    """How many numbers the largest tensor holds while one individual is scored."""

    notices: Sequence[str] = ()
    """What the user should hear before the search starts."""

    about: Mapping[str, Any] = {}
    """What it takes to use the champion, as JSON's types. It is stored with the champion."""

    shows_picture = False
    """Whether TensorBoard gets the `picture` and the `film`, which take a moment to draw."""

    def costs(self, scores: Tensor, first: Measure) -> Tensor:
        """A failure in one objective is a failure in all."""
        if not self.others:
            return first.cost(scores)
        columns = scores[:, -1 - len(self.others) :].T
        costs = torch.stack([measure.cost(column) for measure, column in zip((first, *self.others), columns)], 1)
        return costs.masked_fill(costs.isinf().any(1, keepdim=True), math.inf)

    def prepare(self) -> None:
        """Called once `space.initialise` can draw genomes, and before anything else is asked."""
        return

    def compile_itself(self, compile: Callable[[Any], Any]) -> bool:
        """Compile only a part of the scoring, or none of it, and say so. By default it all is."""
        return False

    def draw_cases(self, count: int, generator: Generator) -> Cases:
        """This generation's cases, for `count` individuals."""
        return ()

    @abstractmethod
    def score(self, genomes: Tensor, cases: Cases) -> Tensor:
        """The fitness `[P]` of `genomes` `[P, genes]`. A pure function, with no trip to the host."""

    @abstractmethod
    def validate(self, genomes: Tensor) -> Tensor:
        """The objective `[P]` of a few genomes, on cases that never change."""

    def meet(self, candidates: Tensor) -> None:
        """Shown the algorithm's favourites at each validation, for a problem that makes rivals of them."""
        return

    def champion(self, genome: Tensor) -> nn.Sequential | Tensor:
        """What the user takes away, on the CPU: a network in eval mode, or else the genome."""
        return genome.cpu()

    @abstractmethod
    def test(self, champion: Any) -> Report:
        """Measure what `champion` returned, on cases that chose nothing or on the whole domain."""

    @abstractmethod
    def sample(self, genome: Tensor, turn: int) -> str:
        """One line that shows the genome at work. Another `turn` may show another case."""

    def design(self, genome: Tensor) -> dict[str, Any] | None:
        """What the genome stands for, if that is more than weights."""
        return None

    def picture(self, champion: Any) -> Picture | None:
        """What `champion` returned, at work on the test cases."""
        return None

    def film(self, champion: Any, seed: int) -> bytes | None:
        """One episode of what `champion` returned, as an animated GIF."""
        return None
