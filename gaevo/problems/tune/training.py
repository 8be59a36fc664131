"""Trains networks of one depth at once by AdamW, as a padded batch of products.

Padding is zeros, and stays so, because its learning rate is zero and every activation maps 0 to 0. The backward
pass is written out: for networks this small, autograd's bookkeeping costs more than the arithmetic.
"""

import math
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gaevo.problems.tune.designs import Design

aten = torch.ops.aten
BETAS, EPSILON = (0.9, 0.999), 1e-8
DRAWS = 4099  # A prime number of places from which a step reads its dropout draws.

Kernel = Callable[..., Any]
FORWARD: dict[str, Kernel] = {
    "relu": lambda x, out: torch.clamp_min(x, 0, out=out),
    "tanh": torch.tanh,
    "gelu": aten.gelu.out,
    "silu": aten.silu.out,
}
BACKWARD: dict[str, Kernel] = {  # Each multiplies `grad` by the slope, given the input and the output.
    "relu": lambda grad, x, y: aten.threshold_backward.grad_input(grad, x, 0, grad_input=grad),
    "tanh": lambda grad, x, y: aten.tanh_backward.grad_input(grad, y, grad_input=grad),
    "gelu": lambda grad, x, y: aten.gelu_backward.grad_input(grad, x, grad_input=grad),
    "silu": lambda grad, x, y: aten.silu_backward.grad_input(grad, x, grad_input=grad),
}


class Course(NamedTuple):
    """All that is random in training. Every design shares it, so a design's result is its own doing."""

    inputs: Tensor
    """`[rows, features + 1]`; the last is 1, for the biases."""

    targets: Tensor
    """Class numbers, or standardised values."""

    batches: Tensor
    """The rows of each step, `[steps, batch]`."""

    starts: list[Tensor]
    """Uniform in ±1, in the largest shape of each layer. A design takes a corner, and the last column."""

    draws: Tensor
    """Uniform, `[depth, width, DRAWS + batch]`."""

    folds: Tensor
    """Each row's fold, from 1."""

    copies: int
    """Networks for each design. Each leaves out the fold of its own number, so the first trains on every row."""

    def starting_layer(self, design: Design, depth: int) -> Tensor:
        outputs, inputs = design.shapes[depth]
        table = self.starts[-1 if depth == len(design.hidden) else depth]
        return table[:outputs, [*(range(inputs - 1) if depth else design.features), -1]] / math.sqrt(inputs - 1)

    def dropout_draws(self, step: int, depth: int, width: int) -> Tensor:
        return self.draws[depth, :width].narrow(1, step * 257 % DRAWS, self.batches.shape[1])


class Batch:
    """`designs` have one depth, and come sorted by activation. A design's copies lie side by side."""

    def __init__(self, designs: Sequence[Design], course: Course) -> None:
        self.designs, self.course, count = designs, course, len(designs) * course.copies
        self.widths = [*map(max, zip(*(design.hidden for design in designs))), designs[0].outputs]
        fan_ins = [course.inputs.shape[1], *(width + 1 for width in self.widths[:-1])]
        self.shapes = [(count, width, fan_in) for width, fan_in in zip(self.widths, fan_ins)]
        self.flat, self.rates, self.kept = course.inputs.new_zeros(3, sum(map(math.prod, self.shapes)))
        self.weights, rates, kept = map(self._layers, (self.flat, self.rates, self.kept))
        for number, design in enumerate(designs):
            index = slice(number * course.copies, (number + 1) * course.copies)
            for depth, (outputs, _) in enumerate(design.shapes):
                columns = self._columns(design, depth)
                self.weights[depth][index, :outputs, columns] = course.starting_layer(design, depth)
                rates[depth][index, :outputs, columns] = design.learning_rate
                kept[depth][index] = 1 - design.learning_rate * design.weight_decay
        runs = groupby(design.activation for design in designs)
        self.runs = [(name, len(list(run)) * course.copies) for name, run in runs]

    def train(self) -> None:
        course, weights, new = self.course, self.weights, self.flat.new_empty
        count, rows, depths = len(weights[0]), course.batches.shape[1], range(len(self.widths) - 1)
        gradient, mean, square = self.flat.new_zeros(3, len(self.flat))
        gradients = self._layers(gradient)
        sums, outputs, deltas, masks = ([new(count, width, rows) for width in self.widths] for _ in range(4))
        passed = [self.flat.new_ones(count, width + 1, rows) for width in self.widths[:-1]]
        units, backward = [x[:, :-1] for x in passed], [layer[:, :, :-1].mT for layer in weights]
        pieces = [self._by_activation(*buffers) for buffers in zip(sums, outputs, deltas)]
        dropout = self.flat.new_tensor([design.dropout for design in self.designs for _ in range(course.copies)])
        dropout = dropout.view(-1, 1, 1)
        left_out = torch.arange(count, device=dropout.device).view(-1, 1, 1) % course.copies
        boost = 1 / (1 - dropout)

        for step, batch in enumerate(course.batches):
            inputs, targets = course.inputs.index_select(0, batch), course.targets.index_select(0, batch)
            torch.mm(weights[0].flatten(0, 1), inputs.T, out=sums[0].flatten(0, 1))
            for depth in depths:
                for name, x, y, _ in pieces[depth]:
                    FORWARD[name](x, out=y)
                torch.ge(course.dropout_draws(step, depth, self.widths[depth]), dropout, out=masks[depth]).mul_(boost)
                torch.mul(outputs[depth], masks[depth], out=units[depth])
                torch.bmm(weights[depth + 1], passed[depth], out=sums[depth + 1])

            delta = _loss_gradient(sums[-1], targets).mul_(course.folds.index_select(0, batch) != left_out)
            for depth in reversed(depths):
                torch.bmm(delta, passed[depth].mT, out=gradients[depth + 1])
                delta = torch.bmm(backward[depth + 1], delta, out=deltas[depth]).mul_(masks[depth])
                for name, x, y, grad in pieces[depth]:
                    BACKWARD[name](grad, x, y)
            torch.mm(delta.flatten(0, 1), inputs, out=gradients[0].flatten(0, 1))

            first, second = 1 - BETAS[0] ** (step + 1), math.sqrt(1 - BETAS[1] ** (step + 1))
            mean.lerp_(gradient, 1 - BETAS[0])
            square.lerp_(gradient.square_(), 1 - BETAS[1])
            # Roots of zeros and of tiny numbers are slow to take; this floor is far below the epsilon's square.
            torch.clamp_min(square, 1e-30, out=gradient).sqrt_().add_(EPSILON * second)
            self.flat.mul_(self.kept).addcmul_(
                torch.div(mean, gradient, out=gradient), self.rates, value=-second / first
            )

    def __call__(self, inputs: Tensor) -> Tensor:
        """Outputs `[designs * copies, outputs, rows]` for `inputs` `[features, rows]`, with no dropout."""
        hidden = inputs
        for layer in self.weights:
            hidden = (layer[:, :, :-1] @ hidden).contiguous().add_(layer[:, :, -1:])
            for name, x in self._by_activation(hidden) if layer is not self.weights[-1] else ():
                FORWARD[name](x, out=x)
        return hidden

    def trained(self, index: int) -> Tensor:
        """The layers of one design's first copy, without the padding."""
        design = self.designs[index]
        layers = [
            self.weights[depth][index * self.course.copies, :outputs, self._columns(design, depth)]
            for depth, (outputs, _) in enumerate(design.shapes)
        ]
        return torch.cat([layer.flatten() for layer in layers])

    def _columns(self, design: Design, depth: int) -> Tensor:
        used = range(design.hidden[depth - 1]) if depth else design.features
        return torch.tensor([*used, self.shapes[depth][2] - 1], device=self.flat.device)

    def _layers(self, flat: Tensor) -> list[Tensor]:
        return [piece.view(shape) for piece, shape in zip(flat.split([*map(math.prod, self.shapes)]), self.shapes)]

    def _by_activation(self, *tensors: Tensor) -> list[Any]:
        names, counts = zip(*self.runs)
        return list(zip(names, *(tensor.split(counts) for tensor in tensors)))


def _loss_gradient(outputs: Tensor, targets: Tensor) -> Tensor:
    """Of the mean squared error, or of the mean cross-entropy."""
    if targets.is_floating_point():
        return outputs.sub_(targets).mul_(2 / len(targets))
    classes = torch.arange(outputs.shape[1], device=outputs.device)[:, None]
    return outputs.softmax(1).sub_((classes == targets).float()).div_(len(targets))
