"""The user's own fitness function, of genes or of networks."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any, Literal

import torch
from torch import Generator, Tensor, nn

from gaevo.core.answer import Evaluation
from gaevo.core.devices import require_memory
from gaevo.core.directions import direction
from gaevo.core.draws import Draws
from gaevo.core.errors import GaevoError
from gaevo.core.evaluation import Measure, are_alike, costs_of, ranked_scores
from gaevo.core.low_rank import Individuals
from gaevo.core.space import Space
from gaevo.models.base import ModelFactory
from gaevo.models.source import Source
from gaevo.problems.base import Cases, Compiles, Problem, Report, Workload
from gaevo.problems.budget import LEAST_TESTS, TEST_REPEATS, Budget, Halt
from gaevo.problems.calls import Calls
from gaevo.problems.first_try import FirstTry
from gaevo.problems.genes import named_genes, require_resolved, space_of_genes, start_from, values_of
from gaevo.problems.pool import worker_count
from gaevo.problems.repeats import are_same_costs, cautious_mean, report_of
from gaevo.problems.user_fitness import UserFitness
from gaevo.settings.kinds import Bounds, Code, Count, Directions, GeneKind, NamedGenes, Size
from gaevo.settings.stored import plain_data

DEPENDS_ON_BATCH = (
    "The best genome scores differently alone than it did among others, so the champion is chosen by its score alone. "
    "A row's score should not depend on the other rows, or on rounding."
)
DIFFERS_IN_WORKERS = (
    "a worker gave a genome another score than this process does. Workers import your modules afresh, and so miss what "
    "was changed in them since. Hand the function such values with functools.partial, or set workers=1."
)


class Custom(Problem):
    """The function is tried before the search starts, to see what it takes, what it gives, and whether it is noisy."""

    remembered = (
        *("model", "function", "budget", "tried", "answers"),
        *("noisy", "was_tried", "seed", "footprint", "is_widened"),
    )
    budget: Budget
    takes_workers = True

    def __init__(
        self,
        device: torch.device,
        generator: Generator,
        limits: Mapping[str, Any],
        model: ModelFactory | None = None,
        stored_entries: Mapping[str, Any] | None = None,
        *,
        fitness: Code,
        maximise: bool | Directions | None,
        batched: bool | None,
        numpy: bool | None,
        genes: Count | NamedGenes | None,
        kind: GeneKind | Literal["permutation"] | list[GeneKind],
        bounds: Bounds | list[Bounds | None] | None,
        dtype: Literal["auto", "float32", "float64"],
        inputs: Count | None,
        outputs: Count | None,
        noisy: bool | None,
        repeats: Size,
    ) -> None:
        if model and (genes or bounds or kind != "real" or numpy or dtype == "float64"):
            raise GaevoError(
                "with a model the genes are its weights, in float32. Leave out problem.genes, kind, bounds, numpy "
                "and dtype."
            )
        self.model, self.named = model(inputs, outputs, raw=True, alone=True) if model else None, named_genes(genes)
        self.space = self.model.space if self.model else space_of_genes(genes, device, kind, bounds, dtype)  # type: ignore[arg-type]
        if stored_entries is None:
            require_resolved(self.space)
        directions = maximise if isinstance(maximise, list) else [direction(fitness, maximise)]
        self.objective, *others = (Measure(f"objective {n}", higher) for n, higher in enumerate(directions, 1))
        self.fitness = self.objective = self.objective if others else Measure("fitness", directions[0])
        self.objectives = self.objective, *others
        if model or self.named:  # What those are given is settled.
            batched, numpy = not self.named if batched is None else batched, False
        self.function = UserFitness(fitness, self.model, self.space, self.named, len(directions), batched is not False)  # type: ignore[arg-type]
        self.batched, self.numpy, self.may_widen = batched, numpy, dtype == "auto" and not model
        self.budget = Budget(limits["evaluations"], limits["time_limit"], worker_count(limits["workers"]))
        self.has_auto_workers = limits["workers"] == "auto"
        self.metadata = {"input_shape": [inputs], "sizes": [inputs, outputs]} if inputs else {}
        if self.named or self.space.is_permutation:
            self.metadata = {"genes": plain_data(genes), "kind": kind}
        require_memory(64 * repeats, torch.device("cpu"), "a seed for each repeat", "Lower problem.repeats.")
        seeds = torch.randint(2**62, ((1 + TEST_REPEATS) * repeats,), generator=generator).tolist()
        self.validation_seeds, self.test_seeds = seeds[:repeats], seeds[repeats:]
        self.seed = seeds[0]
        self.noisy, self.looks_for_noise = bool(noisy), noisy is None
        self.tried = self.answers = torch.empty(0, device=device)
        self.was_tried, self.footprint, self.is_widened = False, 0, False
        self.calls = Calls(self.function, self.budget)
        if self.may_widen and (numpy or self.function.mode.dtype == torch.float64):
            self._widen()

    def load_state_dict(self, entries: Mapping[str, Tensor | float], device: torch.device, prefix: str = "") -> None:
        super().load_state_dict(entries, device, prefix)
        if self.is_widened:
            self._widen()

    def prepare(self, initial: Callable[[int], Tensor]) -> None:
        if not self.was_tried:
            self._try_out(initial)
        self.budget.one_by_one = not self.function.batched
        if not (self.has_auto_workers and self.function.batched):
            self.calls.hire_workers()
        self._plan()

    def _widen(self) -> None:
        self.is_widened, self.tried = True, self.tried.double()
        if self.space.dtype != torch.float64:
            self.space = Space(self.space.segments, self.space.device, torch.float64)

    def _plan(self) -> None:
        divisible = not (self.function.batched and (self.noisy or self.model))  # Those would score differently.
        # A score may be a small difference on top of a large number, and so it is float64.
        self.workload = Workload(
            self.footprint,
            takes_low_rank=bool(self.model and self.model.takes_low_rank),
            divisible=divisible,
            on_host=True,
            dtype=torch.float64,
        )
        self.budget.plan(self.noisy, len(self.validation_seeds), len(self.objectives) > 1)
        if self.noisy:
            self.note(f"The fitness is noisy, so a validation is the mean of {self.budget.repeats} calls.")
        if self.model:
            self.note(*self.model.notices)

    def _try_out(self, initial: Callable[[int], Tensor]) -> None:
        function, is_new, calls = self.function, not len(self.tried), self.budget.calls
        if is_new:
            self.budget.require_least()
        tries: list[Tensor] = []

        def call(genomes: Tensor) -> Evaluation:
            tries.append(genomes)
            return self._call(genomes, self.validation_seeds[0])

        is_settled = (self.batched is False and self.numpy is not None) or self.space.is_large
        # Not as many individuals as genes, or a function that mixes up the two would pass.
        genomes = initial(1 if is_settled else 2 if self.space.size != 2 else 3)
        _, genomes, first, *_ = FirstTry(function, genomes, call).settle(self.batched, self.numpy)
        if not function.batched:  # To such a function, a population was one call.
            self.budget.calls = calls + len(tries)
        draws = function.has_used_its_generator()
        function.checks_outputs = not function.all_were_broken
        if is_new:
            self.tried = self.tried if self.space.is_large else genomes
            self.answers = ranked_scores(first, self.measures)
        if function.takes_arrays and self.may_widen:
            self._widen()
        if self.looks_for_noise:
            self.noisy = draws
            with suppress(Halt):  # The least budget may have gone on finding out how to call it.
                self.noisy = draws or not are_alike(first, self._call(genomes, self.validation_seeds[1]))
        if self.model and function.batched:  # Blocks follow from this, so later calls must not change it.
            self.footprint = self.model.footprint(function.rows)
        self.was_tried = True

    def first_costs(self) -> tuple[Tensor, Callable[[], Tensor]]:
        """The costs from the function's first try, and a way to get them again."""
        seed, count = self.validation_seeds[0], len(self.tried) if self.function.batched else 1
        return costs_of(self.answers[:count], self.measures), lambda: self._costs(self._call(self.tried[:count], seed))

    def same_costs(self, now: Tensor, before: Tensor) -> bool:
        return are_same_costs(now, before, costs_of(self.answers, self.measures))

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
        # A batch rounds otherwise than one row does, and a worker may hold other code, so there it takes more evidence.
        workers = self.calls.workers
        is_doubtful = (self.function.batched or workers) and not self.function.has_drawn()
        if is_doubtful and are_alike(again, self._call(best, self.seed)):
            if not workers:
                self.note(DEPENDS_ON_BATCH)
                return False
            if self._costs(self.calls.once(best, self.seed, is_here=False)).flatten()[0] == cost:
                workers.pool.dismiss()
                raise GaevoError(DIFFERS_IN_WORKERS)
        self.noisy = True
        self._plan()
        return True

    def compile_itself(self, compiler: Compiles) -> bool:
        if eager := self.noisy or self.function.takes_arrays or bool(self.named) or not self.function.batched:
            self.warn("A fitness function that is noisy, not batched or written for NumPy is not compiled.")
        return eager

    def draw_cases(self, count: int, draws: Draws) -> Cases:
        self.seed = draws.seed()
        self.function.generator.manual_seed(self.seed)
        return ()

    def score(self, genomes: Individuals, cases: Cases) -> Evaluation:
        """For a batched function. One that seems exact makes do with the generation's seeding, and can be compiled."""
        return self.function.count_constraints(self.function.batch(genomes, self.seed if self.noisy else None))

    def validate(self, genomes: Tensor) -> Tensor:
        """An exact function is given each genome alone, as the user will give it the champion."""
        if reason := self.budget.reason_to_refuse(len(genomes) * self.budget.repeats):
            raise Halt(reason)
        seeds, means = self.validation_seeds[: self.budget.repeats], []
        for piece in genomes.split(1) if self.validates_singly else [genomes]:
            repeats = dict(self._repeats(piece, seeds))
            means.append(ranked_scores(cautious_mean([repeats[n] for n in sorted(repeats)]), self.measures))
        return torch.cat(means)

    def test(self, champion: nn.Module | Tensor) -> Report:
        """From as many calls as the budget allows, or `Halt` if none of those gave a finite score."""
        genome, repeats = self.genome_of(champion)[None], dict[int, Evaluation]()
        self.budget.reserve, planned = 0, self.budget.tests

        def is_exact() -> bool:
            return not self.noisy and all(are_alike(repeat, repeats[0]) for repeat in repeats.values())

        with suppress(Halt):
            repeats.update(self._repeats(genome, self.test_seeds[:planned], LEAST_TESTS * self.noisy))
            if not self.noisy and not is_exact():  # Noise that was missed so far would be reported as certainty.
                self.note("The fitness showed noise only in the test, so the champion was chosen as if it had none.")
                repeats.update((planned + n, x) for n, x in self._repeats(genome, self.test_seeds[planned:]))
        return report_of([repeats[n] for n in sorted(repeats)], self.objectives, is_exact(), self.note)

    def best(self, genome: Tensor) -> Any:
        return None if self.model else self.function.as_given(genome.cpu())

    def genomes_from(self, source: Source) -> Tensor:
        return start_from(self.named, source)

    def design(self, genome: Tensor) -> dict[str, Any] | None:
        return plain_data(values_of(self.named, genome.tolist())) if self.named else None

    def sample(self, genome: Tensor, turn: int) -> str:
        if not (design := self.design(genome)):
            return super().sample(genome, turn)
        return ", ".join(f"{name}={x:.6g}" if isinstance(x, float) else f"{name}={x!r}" for name, x in design.items())

    def _costs(self, evaluation: Evaluation) -> Tensor:
        return costs_of(ranked_scores(evaluation, self.measures), self.measures)

    def _repeats(self, genomes: Tensor, seeds: list[int], unhurried: int = 0) -> Iterator[tuple[int, Evaluation]]:
        """Workers take part only under noise, where there are many."""
        return self.calls.repeatedly(genomes, seeds, not self.noisy, unhurried)

    def _call(self, genomes: Tensor, seed: int) -> Evaluation:
        return self.calls.once(genomes.to(self.space.dtype), seed)
