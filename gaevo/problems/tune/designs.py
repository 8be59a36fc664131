"""What a genome means when it is a design."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from gaevo.core.draws import Draws
from gaevo.core.space import Space
from gaevo.models.activations import ACTIVATIONS
from gaevo.models.base import Model
from gaevo.models.layers import Select, linear
from gaevo.problems.genes import Gene, values_of

KINDS = {"depth": "integer", "activation": "choice", "learning_rate": "log", "weight_decay": "log", "dropout": "real"}


class Design(NamedTuple):
    hidden: list[int]
    activation: str
    learning_rate: float
    weight_decay: float
    dropout: float
    columns: list[int]
    features: list[int]
    outputs: int

    @property
    def shapes(self) -> list[tuple[int, int]]:
        """Of each layer, with its biases as a last column of the weights."""
        return [(m, n + 1) for n, m in pairwise([len(self.features), *self.hidden, self.outputs])]

    @property
    def parameters(self) -> int:
        return sum(map(math.prod, self.shapes))


class Designs(Model):
    """A genome is a design. A trained one is followed by its layers, and padded to the length of the largest."""

    def __init__(
        self, ranges: dict[str, Any], sizes: Sequence[int], outputs: int, select_columns: bool, device: torch.device
    ) -> None:
        """`sizes` are how many features each column makes."""
        self.ranges, self.outputs, self.select_columns = ranges, outputs, select_columns
        self.features = [span.tolist() for span in torch.arange(sum(sizes)).split(list(sizes))]
        deepest, self.width = ranges["depth"][1], max(ranges["width"][1], outputs)
        self.genes = {name: Gene(kind, ranges[name]) for name, kind in KINDS.items()}
        self.width_gene = Gene("log", ranges["width"])
        segments = [
            *(gene.segment(name) for name, gene in self.genes.items()),
            self.width_gene.segment("widths", deepest),
            *[Gene("binary", None).segment("columns", len(sizes))] * select_columns,
        ]
        self.space = Space(segments, device)
        self.space.suggest = self._draw
        self.largest = self.read(self.space.high.tolist())

    def read(self, genes: list[float]) -> Design:
        values, rest = values_of(self.genes, genes), genes[len(self.genes) : self.space.size]
        hidden = [round(self.width_gene.value(width)) for width in rest[: values.pop("depth")]]
        chosen = rest[self.ranges["depth"][1] :]
        columns = [column for column in range(len(self.features)) if not chosen or chosen[column]] or [0]
        features = [feature for column in columns for feature in self.features[column]]
        return Design(hidden, **values, columns=columns, features=features, outputs=self.outputs)

    def __call__(self, genomes: Tensor, inputs: Tensor) -> Tensor:
        return torch.stack([self.module(genome).to(inputs.device)(inputs.T).T for genome in genomes])

    def module(self, genome: Tensor) -> nn.Sequential:
        design = self.read(genome[: self.space.size].tolist())
        pieces = genome[self.space.size :][: design.parameters].split([*map(math.prod, design.shapes)])
        layers: list[nn.Module] = (
            [] if design.features == self.largest.features else [Select(torch.tensor(design.features))]
        )
        for flat, shape in zip(pieces, design.shapes):
            weights = flat.view(shape)
            layers += [linear(weights[:, :-1].contiguous(), weights[:, -1]), ACTIVATIONS[design.activation][0]()]
        return nn.Sequential(*layers[:-1])

    def _draw(self, count: int, draws: Draws) -> Tensor:
        """Uniform, but each design has a density of columns of its own, and a third start with them all."""
        start, width = self.space.span([0, 1])
        genomes = draws.uniform(count, self.space.size).mul_(width).add_(start)
        if self.select_columns:
            columns = self.space.views(genomes)[-1]
            densities = 1.5 * draws.uniform(count, 1)
            columns.copy_((columns + 0.5) / 2 < densities)
        return genomes
