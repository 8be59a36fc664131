"""What the engine asks of a problem."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Protocol

import torch
from torch import Tensor, nn

from gaevo.core.answer import Evaluation
from gaevo.core.draws import Draws, Stream
from gaevo.core.errors import GaevoError, say
from gaevo.core.evaluation import Measure, exact_mean
from gaevo.core.space import Space
from gaevo.core.state import Stateful
from gaevo.core.wiring import Wiring
from gaevo.models.base import Model, evolving_weights
from gaevo.models.source import Source
from gaevo.problems.allowance import Allowance
from gaevo.problems.budget import Budget

Cases = tuple[Any, ...]

VALIDATION_ROUNDS = range(1, 17)  # Sets of cases that a noisy problem is validated on by default...
TEST_ROUNDS = range(17, 81)  # ...and tested on.


class Workload(NamedTuple):
    """What it takes to score one individual. The engine plans its blocks, validations and compiling by this."""

    footprint: int = 0
    """How many numbers the largest tensor holds."""
    cases: int = 0
    """How many times its genes are used in a generation, as on rows or in the steps of episodes; 0 if unknown."""
    validation_cases: int = 0
    """The same for a validation."""
    steps: int = 1
    """How many of those uses must follow one another."""
    trained_weights: int = 0
    """How many weights scoring trains for it. If any, its scores must be validation scores."""
    own_cases: bool = False
    """Whether each tensor of the cases has a row for each individual. Otherwise all share them."""
    takes_low_rank: bool = False
    """Whether `score` can be given a `LowRank` in place of genomes."""
    divisible: bool = False
    """Whether ranks may share out a population that fits in one block."""
    on_host: bool = False
    """Whether drawing cases or scoring reads something that changes, so that the host must drive each generation."""
    dtype: torch.dtype = torch.float32
    """Of its scores."""
    tallies: Mapping[str, tuple[int, ...]] = {}
    """The shape of each of an individual's `Evaluation.tallies`."""


class Report(NamedTuple):
    """The champion on test cases: its objective, the standard error of that, and other figures."""

    objective: float
    error: float
    metrics: dict[str, float]
    measurements: Tensor | None = None
    """Those that the objective is the mean of, where they are worth showing."""
    constraints: list[float] | None = None


class Compiles(Protocol):
    """The engine's compiler."""

    def loop(
        self,
        condition: Callable[..., Tensor],
        body: Callable[..., Any],
        *arguments: Any,
        check_every: int | None = None,
    ) -> Any: ...

    def function(self, function: Any) -> Callable[..., Any]: ...


class Problem(Stateful, ABC):
    """A subclass needs a `space`, a `fitness` and `score`. If its cases change, it has `draw_cases` too."""

    remembered: ClassVar[tuple[str, ...]] = ("model",)

    space: Space
    """The genes, from `space_of_genes` or the model."""
    fitness: Measure
    """What `score` gives: it steers the search."""
    model: Model | None = None
    """What a genome means, if it is a network."""
    workload = Workload()
    generations: int | None = None
    """How many a run needs, if the problem can tell. It is what `generations=auto` stands for."""
    planned_env_steps: int | None = None
    """The same, for a problem that reckons in a simulator's steps."""
    budget: Budget | None = None
    """Where the score is a function of the user's, what may be spent on it."""
    allowance: Allowance | None = None
    """Where a simulator is slow, the steps that validation and the test may take."""
    actions: str | None = None
    """For `algorithm=auto`, as `Task.actions`."""
    descriptors: Mapping[str, Sequence[float]] = {}
    """The name and `[low, high]` of each of the `Evaluation.descriptors` that `score` gives, if those are known."""
    takes_workers = False
    """Whether it can be scored in other processes."""
    compiles_first = False
    """Whether its validation is so long that `compile=true` must hold before the first generation too."""
    rounds_otherwise = False
    """Whether it has been resumed from a release whose scores differ in their last digits."""
    metadata: Mapping[str, Any] = {}
    """What it takes to use the champion, as JSON's types. It is stored with the champion."""
    notices: Sequence[str] = ()
    """What the user should hear before the search starts."""
    warnings: Sequence[str] = ()
    """What the user was told later, even if the run was quiet."""
    held_out: Stream
    """The draws for validation and test cases. The run sets this."""

    @cached_property
    def noisy(self) -> bool:
        """Whether a genome's score changes from one generation to the next. By default, whether cases are drawn."""
        return type(self).draw_cases is not Problem.draw_cases

    @cached_property
    def objective(self) -> Measure:
        """What `validate` and `test` give: it picks the champion, and is reported."""
        return self.fitness

    @cached_property
    def objectives(self) -> tuple[Measure, ...]:
        """`objective`, and any others. With others, scores are `[P, objectives]`, and the run keeps a front."""
        return (self.objective,)

    def draw_cases(self, count: int, draws: Draws) -> Cases:
        """This generation's cases, for `count` individuals."""
        return ()

    @abstractmethod
    def score(self, genomes: Tensor, cases: Cases) -> Tensor | Evaluation:
        """The fitness `[P]` of `genomes` `[P, genes]`. It is a pure function, and leaves the genomes as they are."""

    def adapt(self, totals: Mapping[str, Tensor]) -> None:
        """Shown the sums of all the `Evaluation.tallies` so far, after each generation and on resuming."""
        return

    def as_members(self, genomes: Tensor) -> Tensor:
        """The `genomes`, followed by whatever gives them their meaning now, if `adapt` will change that.

        An archive keeps these, and they are what `validate` and `champion` are given.
        """
        return genomes

    def genome_in(self, member: Tensor) -> Tensor:
        """A member without what `as_members` has added."""
        return member

    def validate(self, genomes: Tensor) -> Tensor:
        """The objective `[P]` of a few genomes, on cases that never change."""
        return exact_mean(self._held_out_scores(genomes, VALIDATION_ROUNDS).movedim(0, -1))

    def handicap(self, generation: int) -> float:
        """How much better a champion of that generation must have validated, to stand against a finished network."""
        return 0.0

    def champion(self, genome: Tensor) -> nn.Sequential | Tensor:
        """What the user takes away, on the CPU: a network in eval mode, or else the genome."""
        return self.model.module(genome).eval() if self.model else self.space.for_user(genome.cpu())

    def best(self, genome: Tensor) -> Any:
        """The champion in the form that the user's own code takes, where that is not the form of `champion`."""
        return None

    def test(self, champion: Any) -> Report:
        """Measure what `champion` returned, on held-out cases or on the whole domain."""
        scores = self._held_out_scores(self.genome_of(champion)[None], TEST_ROUNDS)
        objective, error = mean_and_error(scores.flatten(1)[:, 0])
        return Report(objective, error if self.noisy else 0.0, {})

    def sample(self, genome: Tensor, turn: int) -> str:
        """One line that shows the genome at work. Another `turn` may show another case."""
        genome = self.genome_in(genome)
        if isinstance(self.space, Wiring):  # Most of its genome is padding.
            weights = self.space.views(genome[None])[1]
            genome = weights[weights != 0]
        return f"[{', '.join(f'{gene:.4g}' for gene in genome[:8].tolist())}{', ...' if len(genome) > 8 else ''}]"

    def design(self, genome: Tensor) -> dict[str, Any] | None:
        """What the genome stands for, if that is more than weights."""
        return None

    def prepare(self, initial: Callable[[int], Tensor]) -> None:
        """Called before the search is planned. `initial` gives starting genomes to try."""
        return

    def genomes_from(self, source: Source) -> Tensor:
        """Another run's champion, or front, as genomes of this problem."""
        return source.genomes

    def update_opponents(self, candidates: Tensor) -> None:
        """Shown the algorithm's favourites at each validation, for a problem that makes rivals of them.

        Such a problem's workload is `on_host`, since a compiled loop would never see the new ones.
        """
        return

    def compile_itself(self, compiler: Compiles) -> bool:
        """Return True if the problem has compiled what it needs, so that the engine compiles nothing."""
        return False

    # The rest is for the engine, and not for a subclass to change.

    @property
    def measures(self) -> tuple[Measure, ...]:
        """The name and direction of each column that `score` gives."""
        return self.fitness, *self.objectives[1:]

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
        return bool(self.workload.trained_weights or self.scores_are_final or self.one_by_one)

    def genome_of(self, champion: Any) -> Tensor:
        """The genes of what `champion` returned, on the run's device."""
        if isinstance(champion, nn.Module):
            champion = self.model.genome_of(champion) if self.model else evolving_weights(champion)
        return champion.to(self.space.device, self.space.dtype)

    def shape_of_scores(self, count: int) -> tuple[int, ...]:
        return (count, len(self.objectives)) if len(self.objectives) > 1 else (count,)

    def checked(self, answer: Any, count: int) -> Evaluation:
        """What `score` gave for that many individuals."""
        evaluation = answer if isinstance(answer, Evaluation) else Evaluation(answer)
        scores = evaluation.score
        if not isinstance(scores, Tensor) or scores.shape != self.shape_of_scores(count):
            came = (
                f"the shape is {list(scores.shape)}" if isinstance(scores, Tensor) else f"got a {type(scores).__name__}"
            )
            raise GaevoError(f"{count} individuals need as many scores, but {came}.")
        if not self.budget and (evaluation.constraints is not None or evaluation.metrics):
            raise GaevoError("constraints and metrics are for a fitness function, and not for a Problem's score.")
        return evaluation

    def note(self, *notices: str) -> None:
        self.notices = list(dict.fromkeys([*self.notices, *notices]))

    def warn(self, message: str) -> None:
        say(message)
        self.warnings = [*self.warnings, message]

    def _held_out_scores(self, genomes: Tensor, rounds: range) -> Tensor:
        """`[rounds, P]`. One round does for an exact score."""
        cases = (self.draw_cases(len(genomes), self.held_out.at(n)) for n in (rounds if self.noisy else rounds[:1]))
        scores = [self.score(genomes, some) for some in cases]
        return torch.stack([x.score if isinstance(x, Evaluation) else x for x in scores]).double()


def mean_and_error(values: Tensor) -> tuple[float, float]:
    """The mean of independent measurements, and its standard error."""
    values = values.double().flatten()
    return values.mean().item(), (values.std() / math.sqrt(len(values))).item() if len(values) > 1 else math.nan
