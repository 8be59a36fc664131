"""The user's own fitness function, of genes or of networks."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import torch
from torch import Generator, Tensor, nn

from gaevo.directions import direction
from gaevo.errors import GaevoError, say
from gaevo.models.base import ModelFactory
from gaevo.problems.base import Cases, Measure, Problem, Report, genes_as_text, mean_and_error
from gaevo.problems.genes import space_of_genes
from gaevo.problems.own_fitness import OwnFitness
from gaevo.settings.kinds import Code, Count, Directions, GeneKind, Range, Size
from gaevo.state import Stateful

TEST_REPEATS = 4  # For each one behind a validation score.


class Custom(Problem):
    """The function is tried before the search starts, to check its shape and to see whether it is noisy."""

    remembered = ("model", "tried", "answers")
    dtype = torch.float64  # A score may be a small difference on top of a large number.

    def __init__(
        self,
        device: torch.device,
        generator: Generator,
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
        self.network = model(inputs, outputs) if model else None
        self.model = self.network or Stateful()
        self.space = self.network.space if self.network else space_of_genes(genes, kind, bounds, device)
        directions = maximise if isinstance(maximise, list) else [direction(fitness, maximise)]
        self.objective, *others = (Measure(f"objective {n}", higher) for n, higher in enumerate(directions, 1))
        self.fitness = self.objective = self.objective if others else Measure("fitness", directions[0])
        self.others = tuple(others)
        self.function = OwnFitness(fitness, self.network, batched, len(directions), device)  # type: ignore[arg-type]
        self.about = {"input_shape": [inputs], "sizes": [inputs, outputs]} if inputs else {}
        seeds = torch.randint(2**62, ((1 + TEST_REPEATS) * repeats,), generator=generator).tolist()
        self.validation_seeds, self.test_seeds = seeds[:repeats], seeds[repeats:]
        self.seed = seeds[0]
        self._noisy = noisy

    def prepare(self) -> None:
        # Not as many individuals as genes, or a function that mixes up the two would pass.
        genomes = self.space.initialise(2 if self.space.size != 2 else 3)
        state = self.function.generator.manual_seed(self.seed).get_state()
        self.tried, self.answers = genomes, (first := self._first_try(genomes))
        draws = not torch.equal(state, self.function.generator.get_state())
        if self._noisy is None:
            self._noisy = draws or not first.allclose(self.function(genomes, self.seed + 2), 0, 0, equal_nan=True)
        self.noisy = self._noisy
        self.divisible = not (self.function.batched and (self.noisy or self.network))  # Those would score differently.
        if self.noisy:
            self.notices = [f"The fitness is noisy, so a validation is the mean of {len(self.validation_seeds)} calls."]
        if self.network and self.function.batched:
            self.footprint = getattr(self.network, "width", 1) * self.function.rows
            self.notices = [*self.notices, *self.network.notices]

    def _first_try(self, genomes: Tensor) -> Tensor:
        try:
            return self.function(genomes, self.seed)
        except (TypeError, AttributeError) as error:  # NumPy's functions raise these at a tensor.
            self.function.takes_arrays = not self.network
            with suppress(TypeError, AttributeError):
                return self.function(genomes, self.seed)
            raise error

    def load_state_dict(self, state: Mapping[str, Tensor | float], prefix: str = "") -> None:
        """A function is stored by its name alone, so its first answers have to show that it is still the same."""
        super().load_state_dict(state, prefix)
        if not self.noisy:
            answers = [self.function(self.tried, self.validation_seeds[0]) for _ in range(2)]
            if torch.equal(*answers) and not answers[0].allclose(self.answers, 1e-3, 1e-6, equal_nan=True):
                raise GaevoError(
                    "problem.fitness no longer gives the scores that it gave, which would make this another experiment."
                )

    def compile_itself(self, compile: Callable[[Any], Any]) -> bool:
        if eager := self.noisy or self.function.takes_arrays or not self.function.batched:
            say("A fitness function that is noisy, not batched or written for NumPy is not compiled.")
        return eager

    def draw_cases(self, count: int, generator: Generator) -> Cases:
        self.seed = generator.initial_seed()
        return ()

    def score(self, genomes: Tensor, cases: Cases) -> Tensor:
        return self.function(genomes, self.seed if self.noisy else None)

    def validate(self, genomes: Tensor) -> Tensor:
        seeds = self.validation_seeds if self.noisy else self.validation_seeds[:1]
        return torch.stack([self.function(genomes, seed) for seed in seeds]).mean(0)

    def champion(self, genome: Tensor) -> nn.Sequential | Tensor:
        return self.network.module(genome).eval() if self.network else genome.cpu()

    def test(self, champion: nn.Module | Tensor) -> Report:
        if not isinstance(champion, Tensor):
            champion = torch.cat([genes.detach().flatten() for genes in champion.parameters() if genes.requires_grad])
        genome = champion.to(self.space.device)[None]
        scores = [self.function(genome, seed) for seed in self.test_seeds[:3]]
        # Noise that the first try missed would otherwise be reported as certainty.
        exact = not self.noisy and all(torch.equal(score, scores[0]) for score in scores)
        scores = scores[:1] if exact else scores + [self.function(genome, seed) for seed in self.test_seeds[3:]]
        first, *rest = torch.cat(scores).view(len(scores), -1).T
        metrics = {measure.name.replace(" ", "_"): values.mean().item() for measure, values in zip(self.others, rest)}
        return Report(first.item(), 0.0, metrics) if exact else Report(*mean_and_error(first), metrics)

    def sample(self, genome: Tensor, turn: int) -> str:
        return genes_as_text(genome)
