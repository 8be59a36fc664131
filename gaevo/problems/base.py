"""What the engine asks of a problem."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import torch
from torch import Generator, Tensor, nn

from gaevo.core.errors import GaevoError, say
from gaevo.core.space import Space
from gaevo.core.state import Stateful
from gaevo.models.base import Model
from gaevo.models.source import Source
from gaevo.problems.budget import Budget, Halt

Cases = tuple[Tensor, ...]
TOLERANCE = 1e-4  # Of a score, for another machine's rounding.
CONFIRMATIONS = 3  # Of a changed score, lest it be noise.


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


def first_objective(costs: Tensor) -> Tensor:
    return costs if costs.dim() == 1 else costs[:, 0].contiguous()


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

    warnings: Sequence[str] = ()
    """What the user was told later, even if the run was quiet."""

    budget: Budget | None = None
    """Where the score is a function of the user's, what may be spent on it."""

    row_marks: Tensor | None = None
    """Which part of a table each row was in, for a later run that starts from this one."""

    metadata: Mapping[str, Any] = {}
    """What it takes to use the champion, as JSON's types. It is stored with the champion."""

    shows_picture = False
    """Whether TensorBoard gets the `picture` and the `film`, which take a moment to draw."""

    @property
    def scores_are_final(self) -> bool:
        """Whether validation is the same exact function as the fitness, so that it has nothing to add."""
        return self.budget is not None and not self.noisy

    @property
    def one_by_one(self) -> bool:
        """Whether the score is a function of one individual, between whose calls a run can stop."""
        return self.budget is not None and self.budget.one_by_one

    @property
    def validates_singly(self) -> bool:
        """Whether a genome's validation score is sure to be the same whatever others come with it."""
        return bool(self.carried or self.scores_are_final or self.one_by_one)

    def note(self, *notices: str) -> None:
        self.notices = list(dict.fromkeys([*self.notices, *notices]))

    def warn(self, message: str) -> None:
        say(message)
        self.warnings = [*self.warnings, message]

    def is_favourable_infinity(self, scores: Tensor) -> Tensor:
        """`[P]`: whether any of an individual's scores is."""
        columns = scores[:, -1 - len(self.others) :].T if self.others else [scores]
        costs = [measure.flip(column) for measure, column in zip((self.fitness, *self.others), columns)]
        return torch.stack(costs).isneginf().any(0)

    def costs(self, scores: Tensor, first: Measure) -> Tensor:
        """A failure in one objective is a failure in all."""
        if not self.others:
            return first.cost(scores)
        columns = scores[:, -1 - len(self.others) :].T
        costs = torch.stack([measure.cost(column) for measure, column in zip((first, *self.others), columns)], 1)
        return costs.masked_fill(costs.isinf().any(1, keepdim=True), math.inf)

    def scores_of(self, costs: Tensor) -> Tensor:
        """Validation costs in the user's own signs."""
        if not self.others:
            return self.objective.flip(costs)
        return torch.stack([measure.flip(x) for measure, x in zip((self.objective, *self.others), costs.T)], 1)

    def same_costs(self, now: Tensor, before: Tensor) -> bool:
        """Whether they differ by no more than rounding."""
        return now.allclose(before, TOLERANCE, 1e-7)

    def scores_as_before(self, before: Tensor, rescore: Callable[[], Tensor]) -> bool:
        """Whether `rescore` gives the costs from `before`. If not, and that is no noise, the code has changed."""
        if self.same_costs(now := rescore(), before):
            return True
        with suppress(Halt):
            if not self.is_seeded() or not all(self.same_costs(rescore(), now) for _ in range(CONFIRMATIONS)):
                return False
        place = (before - now).nan_to_num().abs().argmax()
        old, new = (self.scores_of(costs).flatten()[place] for costs in (before, now))
        raise GaevoError(
            f"a genome that scored {old:.9g} in this run now scores {new:.9g}, so your fitness, metric, module or "
            "environment has changed, which would make this another experiment. To begin a new run from this one's "
            "champion, give its folder as start."
        )

    def is_seeded(self) -> bool:
        """False if the noise in the last score is known to have come from a generator that gaevo cannot seed."""
        return True

    def genomes_from(self, source: Source) -> Tensor:
        """Another run's champion, or front, as genomes of this problem."""
        return source.genomes

    def prepare(self) -> tuple[Tensor, Tensor] | None:
        """Called once `space.initialise` can draw genomes. If it tried any, it gives them and their scores."""
        return None

    def compile_itself(self, compile: Callable[[Any], Any]) -> bool:
        """Compile only a part of the scoring, or none of it, and say so. By default it all is."""
        return False

    def draw_cases(self, count: int, generator: Generator) -> Cases:
        """This generation's cases, for `count` individuals."""
        return ()

    @abstractmethod
    def score(self, genomes: Tensor, cases: Cases) -> Tensor:
        """The fitness `[P]` of `genomes` `[P, genes]`. A pure function, with no trip to the host."""

    def score_one(self, genome: Tensor) -> float | list[float]:
        """The same for one genome, where the `budget` says that they go one by one."""
        raise NotImplementedError

    @abstractmethod
    def validate(self, genomes: Tensor) -> Tensor:
        """The objective `[P]` of a few genomes, on cases that never change."""

    def validate_again(self, genomes: Tensor) -> Tensor:
        """`validate`, for a problem whose own does not really score them."""
        return self.validate(genomes)

    def require_same_code(self) -> None:
        """On resuming, refuse code of the user's that no longer gives the answers that it gave."""
        if isinstance(model := getattr(self, "model", None), Model):
            model.require_same_code()

    def turns_out_noisy(self, best: Tensor, cost: Tensor) -> bool:
        """Look for noise that was too rare to show at first. `best` is the genome that was given this cost, if any."""
        return False

    def update_opponents(self, candidates: Tensor) -> None:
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
