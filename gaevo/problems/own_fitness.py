"""Calls the user's fitness function: with what it expects, as it would run alone, and with its answer checked."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map

from gaevo import devices
from gaevo.errors import GaevoError
from gaevo.models.assembly import unwrapped
from gaevo.models.base import Model
from gaevo.settings.kinds import Part
from gaevo.settings.parts import supply
from gaevo.state import Stateful
from gaevo.users_code import GAEVO, Mode, have_been_drawn_from, seed_global_generators, users_mode

MOST_SHOWN = 64  # Genes, in the note on an exception.


class Networks:
    """What a batched fitness function is given when there is a model: `len(self)` networks, called as one."""

    def __init__(self, model: Model, genomes: Tensor, mode: Mode) -> None:
        self.model, self.genomes, self.mode = model, genomes, mode
        self.rows = 1  # The most that it has been given.
        self.broken: Tensor | None = None  # Which of them have given outputs that are not finite.

    def __len__(self) -> int:
        return len(self.genomes)

    def __call__(self, *inputs: Tensor) -> Any:
        """Every network on the same `[rows, ...]`. The outputs are `[P, rows, ...]`."""
        self.rows = max(self.rows, len(inputs[0]))
        return self._apply(inputs, shared=True)

    def each(self, *inputs: Tensor) -> Any:
        """Each network on its own rows of `[P, rows, ...]`."""
        self.rows = max(self.rows, inputs[0].shape[1])
        return self._apply(inputs, shared=False)

    def _apply(self, inputs: tuple[Tensor, ...], shared: bool) -> Any:
        given = [x.to(self.genomes.device, torch.float32 if x.is_floating_point() else None) for x in inputs]
        mode = Mode(torch.is_grad_enabled() and any(x.requires_grad for x in given), torch.float32)
        outputs = mode.call(self.model.apply, self.genomes, *given, shared=shared)
        if (broken := _not_finite(outputs, len(self))) is not None:
            excused = _not_finite(given, 1 if shared else len(self))
            broken = broken if excused is None else broken & ~excused
            self.broken = broken if self.broken is None else self.broken | broken
        return tree_map(self.mode.convert, outputs) if self.mode.dtype == torch.float64 else outputs


class OwnFitness(Stateful):
    """It remembers what the first try found out about the function."""

    remembered = optional = ("rows", "takes_arrays", "gradients", "checks_outputs")

    def __init__(
        self, function: Part, model: Model | None, batched: bool, objectives: int, device: torch.device
    ) -> None:
        self.generator = devices.make_generator(device if batched or not model else torch.device("cpu"))
        self.function = supply(function, {"generator": self.generator})
        self.model, self.batched, self.mode = model, batched, users_mode()
        self.shape = (objectives,) if objectives > 1 else ()
        self.rows, self.takes_arrays, self.gradients = 1, False, True
        self.checks_outputs = False
        """Whether a network fails if its outputs are not finite. Some modules give such outputs on purpose."""
        self.all_were_broken = False
        """Whether every network of the last call gave such outputs."""

    def __call__(self, genomes: Tensor, seed: int | None) -> Tensor:
        """The scores of `genomes`. The function's draws follow from `seed`, so that everyone meets the same cases."""
        if not self.batched:
            return torch.tensor([self.one(row, seed) for row in genomes], dtype=torch.float64, device=genomes.device)
        subject = Networks(self.model, genomes.clone(), self.mode) if self.model else self._copy(genomes)
        scores = checked_scores(self._call(subject, genomes, seed), (len(genomes), *self.shape), genomes.device)
        if not isinstance(subject, Networks):
            return scores
        self.rows = max(self.rows, subject.rows)
        if subject.broken is None:
            return scores
        if self.checks_outputs:
            return scores.masked_fill(subject.broken.view(-1, *[1] * len(self.shape)), math.nan)
        if not torch.compiler.is_compiling():
            self.all_were_broken = bool(subject.broken.all())
        return scores

    def one(self, genome: Tensor, seed: int | None) -> float | list[float]:
        """For a function that is not batched. Python's numbers cost it less than tensors would."""
        broken: list[bool] = []
        result = self._call(
            self._module(self.model, genome, broken) if self.model else self._copy(genome), genome, seed
        )
        is_plain = isinstance(result, float) and not self.shape
        score = result if is_plain else checked_scores(result, self.shape, torch.device("cpu")).tolist()
        if broken and self.checks_outputs:
            return [math.nan] * self.shape[0] if self.shape else math.nan
        self.all_were_broken = bool(broken)
        return score

    def has_used_its_generator(self, seed: int) -> bool:
        """In the last call, which had this `seed`."""
        return not torch.equal(self.generator.get_state(), self.generator.manual_seed(seed).get_state())

    def has_drawn(self, seed: int) -> bool:
        """The same for any generator that gaevo seeds."""
        return self.has_used_its_generator(seed) or have_been_drawn_from(seed + 1, self.generator.device)

    def _call(self, subject: Any, genomes: Tensor, seed: int | None) -> Any:
        if seed is not None:
            self.generator.manual_seed(seed)
            seed_global_generators(seed + 1, genomes.device)
        try:
            return (self.mode if self.gradients else Mode(False, self.mode.dtype)).call(self.function, subject)
        except Exception as error:
            _say_which(error, genomes.reshape(-1, genomes.shape[-1]))
            raise

    def _copy(self, genomes: Tensor) -> Any:
        return genomes.to("cpu", torch.float64).numpy() if self.takes_arrays else self.mode.convert(genomes.clone())

    def _module(self, model: Model, genome: Tensor, broken: list[bool]) -> nn.Module:
        """It adds to `broken` whenever its outputs are not finite, though its inputs are."""

        def watch(module: nn.Module, inputs: tuple[Any, ...], outputs: Any) -> None:
            GAEVO.call(model.learn_inputs, inputs)
            if _not_finite(outputs, 1) and not _not_finite(inputs, 1):
                broken.append(True)

        module = self.mode.convert(unwrapped(model.module(genome.float()).eval()))
        module.register_forward_hook(watch)
        return module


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


def _not_finite(tensors: Any, count: int) -> Tensor | None:
    """`[count]`: whether that share of the `tensors` has a NaN or an infinity. None, if it is known that none has."""
    marks = None
    for tensor in [tensors] if isinstance(tensors, Tensor) else tree_leaves(tensors):
        if not isinstance(tensor, Tensor) or not tensor.is_floating_point():
            continue
        if (
            tensor.is_cpu
            and not torch.compiler.is_compiling()
            and math.isfinite(tensor.sum(dtype=torch.float32).item())
        ):
            continue  # There it costs nothing to look.
        own = ~tensor.isfinite().reshape(count, -1).all(1)
        marks = own if marks is None else marks | own
    return marks


def _say_which(error: Exception, genomes: Tensor) -> None:
    error.genomes = genomes.cpu().clone()  # type: ignore[attr-defined]
    genes = ", ".join(str(gene) for gene in genomes[0, :MOST_SHOWN].float().cpu().numpy())
    first = f"[{genes}{', ...' * (genomes.shape[1] > MOST_SHOWN)}]"
    given = f"the genome {first}" if len(genomes) == 1 else f"{len(genomes):,} genomes, of which the first is {first}"
    error.add_note(
        f"gaevo: problem.fitness raised this when it was given {given}. From Python, the exception's `genomes` has "
        "every gene. To skip an individual that cannot be scored, return NaN for it."
    )
