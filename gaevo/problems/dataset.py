"""Supervised learning from rows that are split into training, validation and test."""

import zlib
from collections.abc import Mapping, Sequence

import torch
from torch import Generator, Tensor, nn

from gaevo.core.draws import Draws
from gaevo.core.errors import GaevoError
from gaevo.core.evaluation import Measure
from gaevo.models.base import Model
from gaevo.models.layers import adjustment_of
from gaevo.problems.base import Cases, Report
from gaevo.problems.metrics import CLASSIFICATION, REGRESSION, Metric, cross_entropy, standard_scores
from gaevo.problems.supervised import Supervised

RESAMPLES = 200  # For the bootstrap's standard error.


def fingerprint(*tensors: Tensor) -> int:
    checksum = 0
    for tensor in tensors:
        checksum = zlib.crc32(tensor.contiguous().numpy().data, checksum)
    return checksum


@torch.no_grad()
def outputs_for(champion: nn.Module, inputs: Tensor) -> Tensor:
    return torch.cat([champion(rows.clone()).reshape(len(rows), -1) for rows in inputs.split(4096)])


class Dataset(Supervised):
    """Each part is inputs `[rows, inputs]`, targets `[rows]`, and any further columns that the metric takes.

    The network sees training and validation inputs as they are. Test inputs are raw, and go through the champion.
    """

    remembered = (*Supervised.remembered, "fingerprint")
    fingerprint: int
    """Of the data as it was read."""

    def __init__(
        self,
        model: Model,
        training: Cases,
        validation: Cases,
        test: Cases,
        batch: int,
        labels: Sequence[str] | None,
        metric: tuple[str, Metric] | None = None,
    ) -> None:
        """With no `metric`, a smooth loss steers the search, and accuracy or squared error picks the champion."""
        if labels and model.gives_probabilities:
            raise GaevoError("the model's outputs sum to 1, and a classifier must give logits. Take its softmax off.")
        self.batch, self.labels = min(batch, len(training[0])), labels
        super().__init__(model, self.batch, (validation[0].T.contiguous(), *validation[1:]))
        self.training, self.testing = tuple(column.to(self.space.device) for column in training), test
        self.noisy = self.batch < len(training[0])
        self.standard = CLASSIFICATION if labels else REGRESSION
        name, self.metric = metric or next(iter(self.standard.items()))
        self.fitness = self.objective = Measure(name.replace("_", " "), self.metric.maximise)
        self.steer = self.metric.function
        if labels and not metric:
            self.fitness, self.steer = Measure("cross entropy", False), cross_entropy

    def load_state_dict(self, entries: Mapping[str, Tensor | float], device: torch.device, prefix: str = "") -> None:
        if entries.get(f"{prefix}fingerprint", self.fingerprint) != self.fingerprint:
            raise GaevoError("the data has changed since this run began, which would make it another experiment.")
        super().load_state_dict(entries, device, prefix)

    def draw_cases(self, count: int, draws: Draws) -> Cases:
        inputs, *columns = self.training
        if self.noisy:
            rows = self.draw_rows(draws)
            inputs, *columns = (column.index_select(0, rows) for column in self.training)
        return inputs.T.contiguous(), *columns

    def draw_rows(self, draws: Draws) -> Tensor:
        return draws.integers(len(self.training[0]), self.batch)

    def loss(self, outputs: Tensor, *columns: Tensor) -> Tensor:
        return self.steer(outputs, *columns)

    def judge(self, outputs: Tensor, *columns: Tensor) -> Tensor:
        return self.metric.function(outputs, *columns)

    def test(self, champion: nn.Module) -> Report:
        outputs, *columns = (
            tensor.to(self.space.device) for tensor in (self.test_outputs(champion), *self.testing[1:])
        )
        measure, generator, rows = self.metric.function, Generator().manual_seed(0), outputs.shape[2]
        # Resamples of a large test set are smaller than it, and their spread is scaled to match.
        resamples = torch.randint(rows, (RESAMPLES, min(rows, 5000)), generator=generator)
        scores = torch.cat([measure(outputs[:, :, r], *(column[r] for column in columns)) for r in resamples])
        error = scores[scores.isfinite()].double().std().item() * (resamples.shape[1] / rows) ** 0.5
        metrics = standard_scores(outputs, columns[0], adjustment_of(champion))
        baseline = measure(self.blind_guess().expand_as(outputs).clone(), *columns).item()
        return Report(measure(outputs, *columns).item(), error, {"baseline": baseline, **metrics})

    def test_outputs(self, champion: nn.Module) -> Tensor:
        return outputs_for(champion, self.testing[0]).T[None]

    def sample(self, genome: Tensor, turn: int) -> str:
        inputs, targets, *_ = self.validation
        row = turn % len(targets)
        outputs = self.outputs(genome[None], inputs[:, row, None]).flatten()
        if not self.labels:
            return f"predicted {outputs.item():.5g} for {targets[row].item():.5g}"
        chance, guess = outputs.softmax(0).max(0)
        return f"predicted {self.labels[int(guess)]!r} ({chance:.0%}) for {self.labels[int(targets[row])]!r}"

    def blind_guess(self) -> Tensor:
        """The outputs `[outputs, 1]` of always guessing the commonest class, or the mean."""
        targets = self.training[1]
        if self.labels:
            return targets.bincount(minlength=len(self.labels)).clamp(min=1e-9).log()[:, None]
        return targets.mean().view(1, 1)
