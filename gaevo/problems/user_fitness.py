"""Calls the user's fitness function: with what it expects, as it would run alone, and with its answer checked."""

import math
from typing import Any

import torch
from torch import Tensor

from gaevo.core import devices
from gaevo.core.errors import GaevoError
from gaevo.core.space import Space
from gaevo.core.state import Stateful
from gaevo.core.tracing import is_compiling
from gaevo.core.users_code import Mode, have_been_drawn_from, seed_global_generators, users_mode
from gaevo.models.assembly import unwrapped
from gaevo.models.base import Model
from gaevo.problems.networks import Networks, watching
from gaevo.settings.kinds import Part
from gaevo.settings.parts import supply

MOST_SHOWN = 64  # Genes, in the note on an exception.


class UserFitness(Stateful):
    """It remembers what the first try found out about the function."""

    remembered = ("takes_arrays", "gradients", "checks_outputs")

    def __init__(self, function: Part, model: Model | None, space: Space, batched: bool, objectives: int) -> None:
        self.generator = devices.make_generator(space.device if batched or not model else torch.device("cpu"))
        self.function = supply(function, {"generator": self.generator})
        self.model, self.batched, self.mode, self.device = model, batched, users_mode(), space.device
        self.dtype = self.mode.dtype if _holds_every_integer(self.mode.dtype, space) else torch.float32
        self.shape = (objectives,) if objectives > 1 else ()
        self.rows, self.takes_arrays, self.gradients, self.seed = 1, False, True, 0
        self.checks_outputs = False
        """Whether a network fails if its outputs are not finite. Some modules give such outputs on purpose."""
        self.all_were_broken = False
        """Whether every network of the last call gave such outputs."""

    def __call__(self, genomes: Tensor, seed: int | None) -> Tensor:
        """The scores of `genomes`. The function's draws follow from `seed`, so that everyone meets the same cases."""
        if not self.batched:
            return torch.tensor([self.one(row, seed) for row in genomes], dtype=torch.float64, device=self.device)
        subject = Networks(self.model, genomes.clone(), self.dtype) if self.model else self._copy(genomes)
        scores = self._call(subject, genomes, seed)
        if not isinstance(subject, Networks):
            return scores
        self.rows = max(self.rows, subject.rows)
        if subject.broken is None:
            return scores
        if self.checks_outputs:
            return scores.masked_fill(subject.broken.view(-1, *[1] * len(self.shape)), math.nan)
        if not is_compiling():
            self.all_were_broken = bool(subject.broken.all())
        return scores

    def one(self, genome: Tensor, seed: int | None) -> float | list[float]:
        """For a function that is not batched. Python's numbers cost it less than tensors would."""
        if not self.model:
            return self._call(self._copy(genome), genome, seed)
        module: Any = unwrapped(self.model.module(genome.float()).eval())
        with watching(module if self.dtype == torch.float32 else module.to(self.dtype)) as watch:
            score = self._call(module, genome, seed)
        if watch.inputs is not None:
            self.model.learn_inputs(watch.inputs)
        self.all_were_broken = watch.broken
        if watch.broken and self.checks_outputs:
            return [math.nan] * self.shape[0] if self.shape else math.nan
        return score

    def has_used_its_generator(self) -> bool:
        """In the last call that had a seed."""
        return not torch.equal(self.generator.get_state(), self.generator.manual_seed(self.seed).get_state())

    def has_drawn(self) -> bool:
        """The same for any generator that gaevo seeds."""
        return self.has_used_its_generator() or have_been_drawn_from(self.seed + 1, self.device)

    def _call(self, subject: Any, genomes: Tensor, seed: int | None) -> Any:
        if seed is not None:
            self.seed = seed
            self.generator.manual_seed(seed)
            seed_global_generators(seed + 1, self.device)  # Another seed, or the two would draw the same.
        try:
            result = (self.mode if self.gradients else Mode(False, self.mode.dtype)).call(self.function, subject)
            if self.batched:
                return checked_scores(result, (len(genomes), *self.shape), self.device)
            is_plain = isinstance(result, float) and not self.shape
            return result if is_plain else checked_scores(result, self.shape, torch.device("cpu")).tolist()
        except Exception as error:
            _say_which(error, genomes.reshape(-1, genomes.shape[-1]))
            raise

    def _copy(self, genomes: Tensor) -> Any:
        return genomes.to("cpu", torch.float64).numpy() if self.takes_arrays else genomes.to(self.dtype, copy=True)


def checked_scores(result: Any, shape: tuple[int, ...], device: torch.device) -> Tensor:
    try:
        if isinstance(result, tuple):  # One entry for each objective.
            result = torch.stack([torch.as_tensor(part, dtype=torch.float64, device=device) for part in result], -1)
        scores = torch.as_tensor(result, dtype=torch.float64, device=device).detach()
    except (TypeError, ValueError, RuntimeError):
        came = type(result).__name__
    else:
        if scores.shape in (shape, (*shape, 1)):
            return scores.reshape(shape).clone()
        came = f"shape {list(scores.shape)}"
    single = "If your function takes one individual at a time, set problem.batched=false. " if shape else ""
    raise GaevoError(
        f"the fitness must be {f'of shape {list(shape)}' if shape else 'one number'}, but it is {came}. {single}"
        "If it has several objectives, give problem.maximise as a list."
    )


def _holds_every_integer(dtype: torch.dtype, space: Space) -> bool:
    ends = [abs(end) for segment in space.segments if segment.kind == "integer" for end in segment.bounds or ()]
    return max(ends, default=0) <= 2 / torch.finfo(dtype).eps


def _say_which(error: Exception, genomes: Tensor) -> None:
    error.genomes = genomes.cpu().clone()  # type: ignore[attr-defined]
    genes = ", ".join(str(gene) for gene in genomes[0, :MOST_SHOWN].float().cpu().numpy())
    first = f"[{genes}{', ...' * (genomes.shape[1] > MOST_SHOWN)}]"
    given = f"the genome {first}" if len(genomes) == 1 else f"{len(genomes):,} genomes, of which the first is {first}"
    error.add_note(
        f"gaevo: problem.fitness failed when it was given {given}. From Python, the exception's `genomes` has "
        "every gene. To skip an individual that cannot be scored, return NaN for it."
    )
