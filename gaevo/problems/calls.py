"""Makes the calls of a fitness function: each is paid for from the budget, and made here or by a worker."""

from collections.abc import Iterable, Iterator

from torch import Tensor

from gaevo.core.answer import Evaluation
from gaevo.core.errors import GaevoError
from gaevo.core.evaluation import joined
from gaevo.problems.budget import Budget
from gaevo.problems.user_fitness import UserFitness
from gaevo.problems.workers import Job, Workers


class Calls:
    def __init__(self, function: UserFitness, budget: Budget) -> None:
        self.function, self.budget = function, budget
        self.workers: Workers | None = None

    def hire_workers(self) -> None:
        """If the run has any. It must be known by now what the function takes."""
        if (count := self.budget.workers) == 1:
            return
        if self.function.batched:
            raise GaevoError(
                f"workers is {count}, but the fitness takes a whole population at once. If it can take "
                "one individual, set problem.batched=false."
            )
        self.workers = Workers(self.function, count)

    def each(self, jobs: Iterable[Job], unhurried: int = 0, is_here: bool = False) -> Iterator[tuple[int, Evaluation]]:
        """For a function of one individual: the answers, in any order. The first `unhurried` ignore the clock."""

        def paid_for() -> Iterator[Job]:
            for turn, job in enumerate(jobs):
                self.budget.spend(1, whatever_the_time=turn < unhurried)
                yield job

        if self.workers and not is_here:
            answers = self.workers.each(paid_for(), self.budget.interrupted)
        else:
            answers = ((number, self.function.one(genome, seed)) for number, genome, seed in paid_for())
        return ((number, self.function.count_constraints(answer)) for number, answer in answers)

    def once(self, genomes: Tensor, seed: int, is_here: bool = True) -> Evaluation:
        """A call from outside the search, which counts its own."""
        if self.function.batched:
            self.budget.spend(len(genomes))
            return self.function.count_constraints(self.function.batch(genomes, seed))
        answers = dict(self.each(((n, genome, seed) for n, genome in enumerate(genomes)), is_here=is_here))
        return joined([answers[n] for n in sorted(answers)], self.function.device)

    def repeatedly(
        self, genomes: Tensor, seeds: list[int], is_here: bool, unhurried: int = 0
    ) -> Iterator[tuple[int, Evaluation]]:
        """A call for each of the `seeds`, by its number."""
        if self.function.batched:
            return ((n, self.once(genomes, seed)) for n, seed in enumerate(seeds))
        answers = self.each(((n, genomes[0], seed) for n, seed in enumerate(seeds)), unhurried, is_here)
        return ((n, joined([answer], self.function.device)) for n, answer in answers)
