"""How a table's search is steered, and how its champion is judged, where rows are few or classes are rare."""

import math
from functools import partial
from typing import Any

from torch import Tensor

from gaevo.core.draws import Draws
from gaevo.core.evaluation import Measure
from gaevo.core.low_rank import squared_weights
from gaevo.problems.base import Cases
from gaevo.problems.dataset import Dataset
from gaevo.problems.metrics import OF_GUESSES, cross_entropy, mae, mse
from gaevo.problems.strata import even_slots, picked, slots_for_rare_classes
from gaevo.problems.thresholds import ADJUSTMENTS, Adjustment

LEAST_ERROR, LEAST_ENTROPY = 1e-6, 0.1  # Shares of a blind guess's loss. Less than this is not worth larger weights.


class Steered(Dataset):
    """Until it is told otherwise, it is a plain `Dataset`."""

    shares: Tensor
    """`[classes, 1]`, of the training rows."""
    slots: tuple[Tensor, ...] = ()
    batch_weights: tuple[Tensor, ...] = ()
    validation_weights: tuple[Tensor, ...] = ()
    """Each is empty, or the weights of rows that favour rare classes."""
    adjustment: Adjustment | None = None
    by_loss = is_penalised = False
    standard_error = 0.0
    """About the largest standard error that a validation score can have, if it is a count of rows."""

    def steer_by_loss(self, metric: Any, targets: Tensor, smoothing: float, penalty: float) -> None:
        """The penalty goes with the loss's logarithm, so the less noise a table has, the less it holds weights back."""
        if self.labels:
            name, self.steer = "cross entropy", partial(cross_entropy, smoothing=smoothing)
            shares = targets.unique(return_counts=True)[1] / len(targets)
            entropy = max(1e-6, -(shares * shares.log()).sum().item())  # With a rare class, each row tells less.
            self.penalty, self.least_loss = penalty / (2 * entropy * len(targets)), LEAST_ENTROPY * entropy
            if penalty and metric in (*OF_GUESSES, "auc"):
                share_that_counts = 1 if metric == "accuracy" else len(shares) * shares.min().item()
                self.standard_error = 0.5 / math.sqrt(share_that_counts * len(self.validation[1]))
        else:
            name, self.steer = ("mae", mae) if metric == "mae" else ("mse", mse)
            blind = self.steer(targets.mean().view(1, 1, 1), targets).item()
            self.penalty, self.least_loss = penalty / len(targets), LEAST_ERROR * blind
        self.by_loss, self.is_penalised, self.adjustment = True, penalty > 0, ADJUSTMENTS.get(str(metric))
        self.fitness = Measure(f"penalised log {name}" if penalty else name, maximise=False)

    def stratify(self, labels: Tensor) -> None:
        """Draw batches that hold every class. The loss takes weights, so it can be given more than a class's share."""
        slots = (slots_for_rare_classes if self.by_loss else even_slots)(labels, self.batch)
        self.slots = tuple(tensor.to(self.space.device) for tensor in slots)
        self.batch_weights = (slots.weights.to(self.space.device),) if self.by_loss else ()

    def draw_rows(self, draws: Draws) -> Tensor:
        if not self.slots:
            return super().draw_rows(draws)
        order, starts, widths = self.slots
        return picked(order, starts, widths, draws.pointers(len(order), self.batch))

    def score(self, genomes: Tensor, cases: Cases) -> Any:
        loss: Any = super().score(genomes, cases)
        if not self.is_penalised:
            return loss
        return (loss + self.least_loss).log() + self.penalty * squared_weights(genomes, self.space)

    def loss(self, outputs: Tensor, *columns: Tensor) -> Tensor:
        return self.steer(outputs, *(columns[:1] + self.batch_weights if self.by_loss else columns))

    def judge(self, outputs: Tensor, *columns: Tensor) -> Tensor:
        outputs = outputs + self.offsets(outputs) if self.adjustment else outputs
        return super().judge(outputs, *columns, *self.validation_weights)

    def offsets(self, outputs: Tensor) -> Tensor:
        """The logit adjustment `[P, classes, 1]`, from `outputs` on the validation rows."""
        assert self.adjustment
        return self.adjustment(outputs, self.shares, *self.validation_weights)

    def blind_guess(self) -> Tensor:
        guess = super().blind_guess()
        return guess + self.adjustment(guess[None], self.shares)[0] if self.adjustment else guess

    def handicap(self, generation: int) -> float:
        """A count of a few rows is so rough that some half-trained network would top it by luck."""
        return self.standard_error * max(0, 1 - 2 * generation / (self.generations or 1))
