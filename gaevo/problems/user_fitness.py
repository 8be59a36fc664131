"""Calls the user's fitness function: with what it expects, as it would run alone, and with its answer checked."""

import inspect
import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gaevo.core import devices
from gaevo.core.answer import Evaluation
from gaevo.core.errors import GaevoError
from gaevo.core.low_rank import Individuals, LowRank, as_genomes
from gaevo.core.space import Space
from gaevo.core.state import Stateful
from gaevo.core.tracing import is_compiling
from gaevo.core.users_code import Mode, have_been_drawn_from, seed_global_generators, users_mode
from gaevo.models.base import Model
from gaevo.problems.answers import checked_answer
from gaevo.problems.genes import Gene, values_of
from gaevo.problems.networks import Block, Networks, watching
from gaevo.settings.kinds import Part
from gaevo.settings.parts import supply

MOST_SHOWN = 64  # Genes, in the note on an exception.


class UserFitness(Stateful):
    """It remembers what the first try found out about the function."""

    remembered = ("batched", "takes_arrays", "gradients", "checks_outputs", "constraints")

    def __init__(
        self,
        function: Part,
        model: Model | None,
        space: Space,
        named: Mapping[str, Gene],
        objectives: int,
        batched: bool,
    ) -> None:
        self.generator = devices.make_generator(space.device if batched or not model else torch.device("cpu"))
        self.function = supply(function, {} if "generator" in named else {"generator": self.generator})
        _require_parameters(self.function, named)
        self.model, self.named, self.objectives, self.batched = model, named, objectives, batched
        self.mode, self.device, self.is_permutation = users_mode(), space.device, space.is_permutation
        self.dtype = self.mode.dtype if _holds_every_integer(self.mode.dtype, space) else torch.float32
        """What float32 genes are handed over as."""
        self.has_integers = any(segment.kind == "integer" for segment in space.segments)
        self.rows, self.takes_arrays, self.gradients, self.seed = 1, False, True, 0
        self.constraints = 0
        """How many it gives, once it has given any."""
        self.checks_outputs = False
        """Whether a network fails if its outputs are not finite. Some modules give such outputs on purpose."""
        self.all_were_broken = False
        """Whether every network of the last call gave such outputs."""

    @property
    def is_plain(self) -> bool:
        """Whether a call needs nothing from PyTorch, and each individual means the same in another process."""
        options = (x for gene in self.named.values() if gene.kind == "choice" for x in gene.values)
        is_usual = self.mode == Mode(True, torch.float32) and self.gradients and self.device.type == "cpu"
        has_plain_subject = self.takes_arrays or (
            self.named and all(isinstance(x, str | int | float | None) for x in options)
        )
        return bool(is_usual and has_plain_subject and "generator" not in self.function.keywords)

    def batch(self, genomes: Individuals, seed: int | None) -> Evaluation:
        """For a batched function. Its draws follow from `seed`, so that everyone meets the same cases."""
        if not self.model:
            return self._call(self.as_given(as_genomes(genomes)), genomes, seed)
        is_copied = isinstance(genomes, Tensor) and not self.model.space.is_large
        block = Block(self.model, genomes.clone() if is_copied else genomes, self.dtype)  # type: ignore[union-attr]
        evaluation = self._call(Networks(block), genomes, seed)
        self.rows = max(self.rows, block.rows)
        if block.broken is None:
            return evaluation
        if self.checks_outputs:
            is_broken = block.broken[:, None] if self.objectives > 1 else block.broken
            return evaluation._replace(score=evaluation.score.masked_fill(is_broken, math.nan))
        if not is_compiling():
            self.all_were_broken = bool(block.broken.all())
        return evaluation

    def one(self, genome: Tensor, seed: int | None) -> Evaluation:
        """For a function of one individual. Its score may be Python's float."""
        if not self.model:
            return self._call(self.as_given(genome), genome, seed)
        with (
            self.model.lent(genome.to(torch.float32, copy=True)) as module,
            watching(module if self.dtype == torch.float32 else module.to(self.dtype)) as watch,
        ):
            evaluation = self._call(module, genome, seed)
        if watch.inputs is not None:
            self.model.learn_inputs(watch.inputs)
        self.all_were_broken = watch.broken
        is_failure = watch.broken and self.checks_outputs
        return evaluation._replace(score=evaluation.score * math.nan) if is_failure else evaluation

    def as_given(self, genomes: Tensor) -> Any:
        """A copy of a genome, or of a batch of them, in the form that the function takes."""
        if self.named and genomes.dim() == 1:
            return values_of(self.named, genomes.tolist())
        if self.named:
            return {name: list(map(gene.value, x)) for (name, gene), x in zip(self.named.items(), genomes.T.tolist())}
        if self.takes_arrays:
            return genomes.cpu().numpy().astype(np.int64 if self.is_permutation else np.float64)
        dtype = torch.int64 if self.is_permutation else genomes.dtype if genomes.dtype == torch.float64 else self.dtype
        return genomes.to(dtype, copy=True)

    def count_constraints(self, evaluation: Evaluation) -> Evaluation:
        """An answer may have none, as a failure does. Otherwise it has as many as ever."""
        if evaluation.constraints is not None and (count := evaluation.constraints.shape[-1]) != self.constraints:
            if self.constraints:
                raise GaevoError(f"the fitness gave {self.constraints} constraints at first, and now gives {count}.")
            self.constraints = count
        return evaluation

    def has_used_its_generator(self) -> bool:
        """In the last call that had a seed."""
        return not torch.equal(self.generator.get_state(), self.generator.manual_seed(self.seed).get_state())

    def has_drawn(self) -> bool:
        """The same for any generator that gaevo seeds."""
        return self.has_used_its_generator() or have_been_drawn_from(self.seed + 1, self.device)

    def _call(self, subject: Any, genomes: Individuals, seed: int | None) -> Evaluation:
        if seed is not None:
            self.seed = seed
            self.generator.manual_seed(seed)
            seed_global_generators(seed + 1, self.device)  # Another seed, or the two would draw the same.
        mode = self.mode if self.gradients else Mode(False, self.mode.dtype)
        try:
            answer = mode.call(self.function, **subject) if self.named else mode.call(self.function, subject)
            rows, device = ((len(genomes),), self.device) if self.batched else ((), devices.CPU)
            return checked_answer(answer, rows, self.objectives, device)
        except Exception as error:
            self.say_which(error, genomes if isinstance(genomes, LowRank) else genomes.reshape(-1, genomes.shape[-1]))
            raise

    def say_which(self, error: Exception, individuals: Individuals) -> None:
        if self.model and self.model.space.is_large:  # Their genes would say nothing, and might not fit in memory.
            error.add_note("gaevo: problem.fitness failed. To skip a network that cannot be scored, return NaN for it.")
            return
        genomes = as_genomes(individuals)
        error.genomes = genomes.cpu().clone()  # type: ignore[attr-defined]
        shown = genomes[0, :MOST_SHOWN].to("cpu", torch.promote_types(genomes.dtype, torch.float32))
        first = f"[{', '.join(map(str, shown.numpy()))}{', ...' * (genomes.shape[1] > MOST_SHOWN)}]"
        first = repr(self.as_given(genomes[0])) if self.named else first
        first = re.sub(r"\.0\b", "", first) if self.is_permutation else first
        given = (
            f"the genome {first}" if len(genomes) == 1 else f"{len(genomes):,} genomes, of which the first is {first}"
        )
        error.add_note(
            f"gaevo: problem.fitness failed when it was given {given}. From Python, the exception's `genomes` has "
            "every gene. To skip an individual that cannot be scored, return NaN for it."
        )
        if isinstance(error, AttributeError | TypeError) and not (self.named or self.model):
            form, other = ("an array", "tensors") if self.takes_arrays else ("a tensor", "arrays")
            error.add_note(f"gaevo: that was {form}. For {other}, set numpy to {not self.takes_arrays}.")
        if self.has_integers and not self.named and isinstance(error, IndexError | TypeError):
            error.add_note(
                "gaevo: integer genes come in floating point. To index with one, convert it, or name the genes."
            )


def _require_parameters(function: Part, named: Mapping[str, Gene]) -> None:
    try:
        if named:
            inspect.signature(function).bind(**named)
    except TypeError as error:
        names = ", ".join(named)
        raise GaevoError(f"named genes are passed as keywords, so the fitness must take ({names}): {error}.") from None
    except ValueError:  # A compiled function may have no signature.
        return


def _holds_every_integer(dtype: torch.dtype, space: Space) -> bool:
    ends = [abs(end) for segment in space.segments if segment.kind == "integer" for end in segment.bounds or ()]
    return max(ends, default=0) <= 2 / torch.finfo(dtype).eps
