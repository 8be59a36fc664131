"""Calls the user's fitness function: with what it expects, with seeded randomness, and with its answer checked."""

import random
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gaevo import devices
from gaevo.errors import GaevoError
from gaevo.models.assembly import unwrapped
from gaevo.models.base import Model
from gaevo.settings.kinds import Part
from gaevo.settings.parts import supply


class Networks:
    """What a batched fitness function is given when there is a model: `len(self)` networks, called as one."""

    def __init__(self, model: Model, genomes: Tensor) -> None:
        self.model, self.genomes = model, genomes
        self.rows = 1  # The most that it has been given.

    def __len__(self) -> int:
        return len(self.genomes)

    def __call__(self, *inputs: Tensor) -> Any:
        """Every network on the same `[rows, ...]`. The outputs are `[P, rows, ...]`."""
        self.rows = max(self.rows, len(inputs[0]))
        return self.model.apply(self.genomes, *(tensor.to(self.genomes.device) for tensor in inputs))

    def each(self, *inputs: Tensor) -> Any:
        """Each network on its own rows of `[P, rows, ...]`."""
        self.rows = max(self.rows, inputs[0].shape[1])
        return self.model.apply(self.genomes, *(tensor.to(self.genomes.device) for tensor in inputs), shared=False)


class OwnFitness:
    def __init__(
        self, function: Part, model: Model | None, batched: bool, objectives: int, device: torch.device
    ) -> None:
        self.generator = devices.make_generator(device if batched or not model else torch.device("cpu"))
        self.function = supply(function, {"generator": self.generator})
        self.model, self.batched = model, batched
        self.shape = (objectives,) if objectives > 1 else ()
        self.rows, self.takes_arrays = 1, False

    def __call__(self, genomes: Tensor, seed: int | None) -> Tensor:
        """Each call to the function starts from `seed`, so that everyone meets the same cases."""
        blocks = [genomes] if self.batched else genomes.split(1)
        with nullcontext() if seed is None else _global_generators_kept(genomes.device):
            scores = [self._call(block.clone(), seed) for block in blocks]
        return scores[0] if self.batched else torch.stack(scores)

    def _call(self, genomes: Tensor, seed: int | None) -> Tensor:
        subject: Any = genomes if self.batched else genomes[0]
        if self.model:
            subject = (
                Networks(self.model, genomes) if self.batched else unwrapped(self.model.module(subject.float()).eval())
            )
        if seed is not None:
            self.generator.manual_seed(seed)
            _seed_global_generators(seed + 1, genomes.device)
        result = self.function(subject.cpu().double().numpy() if self.takes_arrays else subject)
        if isinstance(subject, Networks):
            self.rows = max(self.rows, subject.rows)
        return checked_scores(result, (len(genomes), *self.shape) if self.batched else self.shape, genomes.device)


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


def _seed_global_generators(seed: int, device: torch.device) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    (torch.default_generator if device.type == "cpu" else torch).manual_seed(seed)


@contextmanager
def _global_generators_kept(device: torch.device) -> Iterator[None]:
    states = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[] if device.type == "cpu" else [device]):
            yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
