"""The user's own fitness function, of genes or of networks."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import torch
from torch import Generator, Tensor, nn

from gaevo.core.devices import require_memory
from gaevo.core.directions import direction
from gaevo.core.draws import Draws
from gaevo.core.errors import GaevoError
from gaevo.core.evaluation import Measure, costs_of
from gaevo.core.state import are_identical
from gaevo.models.base import ModelFactory
from gaevo.problems.base import Cases, Compiles, Problem, Report, Workload, genome_of, mean_and_error
from gaevo.problems.budget import LEAST_TESTS, TEST_REPEATS, Budget, Halt
from gaevo.problems.genes import space_of_genes
from gaevo.problems.user_fitness import UserFitness
from gaevo.settings.kinds import Code, Count, Directions, GeneKind, Range, Size

TOLERANCE = 1e-4  # Of a score, for another machine's rounding.
FLOAT32_ROUNDING = 1e-6
DEPENDS_ON_BATCH = (
    "The best genome scores differently alone than it did among others, so the champion is chosen by its score alone. "
    "A row's score should not depend on the other rows, or on rounding."
)


class Custom(Problem):
    """The function is tried before the search starts, to check its shape and to see whether it is noisy."""

    remembered = ("model", "function", "budget", "tried", "answers", "noisy", "was_tried", "seed", "footprint")
    budget: Budget

    def __init__(
        self,
        device: torch.device,
        generator: Generator,
        limits: Mapping[str, Any],
        model: ModelFactory | None = None,
        *,
        fitness: Code,
        maximise: bool | Directions | None,
        batched: bool,
        genes: Count | None,
        kind: GeneKind | list[GeneKind],
        bounds: Range | list[Range | None] | None,
        inputs: Count | None,
        outputs: Count | None,
        noisy: bool | None,
        repeats: Size,
    ) -> None:
        if model and (genes or bounds or kind != "real"):
            raise GaevoError("with a model the genes are its weights. Leave out problem.genes, kind and bounds.")
        self.model = model(inputs, outputs, raw=True) if model else None
        self.space = self.model.space if self.model else space_of_genes(genes, device, kind, bounds)
        directions = maximise if isinstance(maximise, list) else [direction(fitness, maximise)]
        self.objective, *others = (Measure(f"objective {n}", higher) for n, higher in enumerate(directions, 1))
        self.fitness = self.objective = self.objective if others else Measure("fitness", directions[0])
        self.objectives = self.objective, *others
        self.function = UserFitness(fitness, self.model, self.space, batched, len(directions))  # type: ignore[arg-type]
        self.budget = Budget(limits["evaluations"], limits["time_limit"], one_by_one=not batched)
        self.metadata = {"input_shape": [inputs], "sizes": [inputs, outputs]} if inputs else {}
        require_memory(64 * repeats, torch.device("cpu"), "a seed for each repeat", "Lower problem.repeats.")
        seeds = torch.randint(2**62, ((1 + TEST_REPEATS) * repeats,), generator=generator).tolist()
        self.validation_seeds, self.test_seeds = seeds[:repeats], seeds[repeats:]
        self.seed = seeds[0]
        self.noisy, self.looks_for_noise = bool(noisy), noisy is None
        self.tried = self.answers = torch.empty(0, device=device)
        self.was_tried, self.footprint = False, 0

    def prepare(self, initial: Callable[[int], Tensor]) -> None:
        if not self.was_tried:
            self._try_out(initial)
        self._plan()

    def _plan(self) -> None:
        divisible = not (self.function.batched and (self.noisy or self.model))  # Those would score differently.
        # A score may be a small difference on top of a large number, and so it is float64.
        self.workload = Workload(self.footprint, divisible=divisible, on_host=True, dtype=torch.float64)
        self.budget.plan(self.noisy, len(self.validation_seeds), len(self.objectives) > 1)
        if self.noisy:
            self.note(f"The fitness is noisy, so a validation is the mean of {self.budget.repeats} calls.")
        if self.model and self.function.batched:
            self.note(*self.model.notices)

    def _try_out(self, initial: Callable[[int], Tensor]) -> None:
        function, is_new = self.function, not len(self.tried)
        if is_new:
            self.budget.require_least()
        # Not as many individuals as genes, or a function that mixes up the two would pass.
        genomes = initial(1 if not function.batched else 2 if self.space.size != 2 else 3)
        answers = self._first_answers(genomes, self.validation_seeds[0])
        draws = function.has_used_its_generator()
        function.checks_outputs = not function.all_were_broken
        if self.looks_for_noise:
            self.noisy = draws or not are_identical(answers, self._call(genomes, self.validation_seeds[1]))
        if is_new:
            self.tried, self.answers = genomes, answers
        if self.model and function.batched:  # Blocks follow from this, so later calls must not change it.
            self.footprint = self.model.width * function.rows
        self.was_tried = True

    def _first_answers(self, genomes: Tensor, seed: int) -> Tensor:
        """A function that is written for NumPy fails at a tensor, or at one that requires a gradient."""
        try:
            return self._call(genomes, seed)
        except (TypeError, AttributeError) as error:
            first_error: Exception = error
            self.function.takes_arrays = not self.model
        except RuntimeError as error:
            if "requires grad" not in str(error):
                raise
            first_error, self.function.gradients = error, False
        with suppress(TypeError, AttributeError, RuntimeError):
            return self._call(genomes, seed)
        raise first_error

    def first_costs(self) -> tuple[Tensor, Callable[[], Tensor]]:
        """The costs from the function's first try, and a way to get them again."""
        seed, count = self.validation_seeds[0], len(self.tried) if self.function.batched else 1
        return self._costs(self.answers[:count]), lambda: self._costs(self._call(self.tried[:count], seed))

    def same_costs(self, now: Tensor, before: Tensor) -> bool:
        """Rounding is judged by how far scores range, since they may lie on a large offset or have fallen to zero."""
        first = self._costs(self.answers)
        spread = (first[:, None] - before).abs().nan_to_num(0, 0).amax(0)
        size = before.abs().nan_to_num(0, 0)
        margin = TOLERANCE * size.minimum(spread).where(spread > 0, size) + FLOAT32_ROUNDING * (size + spread)
        return bool(((now == before) | ((now - before).abs() <= margin)).all())

    def is_seeded(self) -> bool:
        """False if the noise in the last score is known to have come from a generator that gaevo cannot seed."""
        return not self.noisy or self.function.has_drawn()

    def turns_out_noisy(self, best: Tensor, cost: Tensor) -> bool:
        """Look for noise that was too rare to show at first. `best` is the genome that was given this cost, if any."""
        if self.noisy or not self.looks_for_noise or not len(best):
            return False
        again = self._call(best, self.seed ^ self.validation_seeds[0])  # A seed that is new each time.
        costs = self._costs(again)
        before = torch.cat([cost[None], costs.flatten()[1:]]).view_as(costs)  # Only the first objective's is known.
        if self.same_costs(costs, before):
            return False
        # A batch rounds otherwise than one row does, so there it takes more evidence.
        drew = not self.function.batched or self.function.has_drawn()
        if not drew and are_identical(again, self._call(best, self.seed)):
            self.note(DEPENDS_ON_BATCH)
            return False
        self.noisy = True
        self._plan()
        return True

    def compile_itself(self, compiler: Compiles) -> bool:
        if eager := self.noisy or self.function.takes_arrays or not self.function.batched:
            self.warn("A fitness function that is noisy, not batched or written for NumPy is not compiled.")
        return eager

    def draw_cases(self, count: int, draws: Draws) -> Cases:
        self.seed = draws.seed()
        self.function.generator.manual_seed(self.seed)
        return ()

    def score(self, genomes: Tensor, cases: Cases) -> Tensor:
        # A batch that seems exact makes do with the generation's own seeding, and so it can be compiled.
        return self.function(genomes, self.seed if self.noisy else None)

    def score_one(self, genome: Tensor) -> float | list[float]:
        """`score` for one genome, where the function takes them one by one."""
        return self.function.one(genome, self.seed)

    def validate(self, genomes: Tensor) -> Tensor:
        """An exact function is given each genome alone, as the user will give it the champion."""
        if reason := self.budget.reason_to_refuse(len(genomes) * self.budget.repeats):
            raise Halt(reason)
        means = []
        for piece in genomes.split(1) if self.validates_singly else [genomes]:
            scores = torch.stack([self._call(piece, seed) for seed in self.validation_seeds[: self.budget.repeats]])
            # A function may fail now and then whatever the genome. One that fails most of the time has failed.
            is_finite = scores.isfinite()
            means.append(
                scores.where(is_finite, math.nan).nanmean(0).where(2 * is_finite.sum(0) >= len(scores), math.nan)
            )
        return torch.cat(means)

    def test(self, champion: nn.Module | Tensor) -> Report:
        """From as many calls as the budget allows, or `Halt` if none of those gave a finite score."""
        genome, scores = genome_of(champion).to(self.space.device)[None], list[Tensor]()
        self.budget.reserve = 0

        def is_exact() -> bool:  # Noise that was missed so far would otherwise be reported as certainty.
            return not self.noisy and all(torch.equal(score, scores[0]) for score in scores)

        with suppress(Halt):
            for seed in self.test_seeds[: self.budget.tests if self.noisy else None]:
                if len(scores) >= self.budget.tests and is_exact():
                    break
                scores.append(self._call(genome, seed, whatever_the_time=self.noisy and len(scores) < LEAST_TESTS))
        finite = [score.flatten() for score in scores if score.isfinite().all()]
        if len(finite) < len(scores):
            self.note(
                f"{len(scores) - len(finite)} of the test's {len(scores)} scores were not finite, and are left out."
            )
        if not finite:
            raise Halt("evaluations")
        if not self.noisy and not is_exact():
            self.note("The fitness showed noise only in the test, so the champion was chosen as if it had none.")
        first, *rest = torch.stack(finite).T
        metrics = {
            measure.name.replace(" ", "_"): values.mean().item() for measure, values in zip(self.objectives[1:], rest)
        }
        return Report(first[0].item(), 0.0, metrics) if is_exact() else Report(*mean_and_error(first), metrics)

    def _costs(self, scores: Tensor) -> Tensor:
        return costs_of(scores, self.measures)

    def _call(self, genomes: Tensor, seed: int, whatever_the_time: bool = False) -> Tensor:
        """A call from outside the search, which counts its own."""
        self.budget.spend(len(genomes), whatever_the_time)
        return self.function(genomes, seed)
