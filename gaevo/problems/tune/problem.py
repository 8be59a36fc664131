"""A generation trains every design by gradient descent, and scores it on the validation rows."""

import math
from typing import Any, Unpack

import torch
from torch import Generator, Tensor

from gaevo.core.devices import block_floats, require_memory
from gaevo.core.draws import Draws
from gaevo.core.errors import GaevoError
from gaevo.core.evaluation import Evaluation, Measure
from gaevo.models.source import Source
from gaevo.problems.base import Cases, Compiles, Report, Workload
from gaevo.problems.table import Table
from gaevo.problems.tune.designs import Designs
from gaevo.problems.tune.grouping import groups
from gaevo.problems.tune.training import DRAWS, Batch, Course
from gaevo.settings.kinds import Activations, Code, Count, CountRange, DropoutRange, MetricName, PositiveRange
from gaevo.tables.rows import TableSettings


class Tune(Table):
    """Designs differ in shape, so they are read on the host."""

    def __init__(
        self,
        device: torch.device,
        generator: Generator,
        source: Source | None = None,
        *,
        depth: CountRange,
        width: CountRange,
        activation: Activations,
        learning_rate: PositiveRange,
        weight_decay: PositiveRange,
        dropout: DropoutRange,
        select_columns: bool,
        epochs: Count,
        max_steps: Count,
        batch: Count,
        metric: MetricName | Code | None,
        maximise: bool | None,
        **table: Unpack[TableSettings],
    ) -> None:
        ranges = {"depth": depth, "width": width, "activation": activation, "dropout": dropout}
        ranges |= {"learning_rate": learning_rate, "weight_decay": weight_decay}

        def designs(inputs: int, outputs: int, example: Tensor, raw: bool) -> Designs:
            columns = self.metadata.get("table", {}).get("columns")
            self.columns = [column["name"] for column in columns] if columns else list(range(inputs))
            sizes = [len(column["features"]) for column in columns] if columns else [1] * inputs
            self.designs = Designs(ranges, sizes, outputs, select_columns, device)
            return self.designs

        factory: Any = designs
        factory.own = False
        super().__init__(factory, source, metric=metric, maximise=maximise, batch=batch, smoothing=0, **table)
        if self.labels and not metric:  # Accuracy on a few rows would tie, and luck would choose.
            self.metric, self.objective = self.standard["cross_entropy"], self.fitness
        self.objectives = self.objective, Measure("parameters", maximise=False)
        self.noisy, self.workload = False, Workload(trained_weights=self.designs.largest.parameters, on_host=True)
        require_memory(
            16 * self.workload.trained_weights, device, "the largest design", "Lower problem.width or problem.depth."
        )

        inputs, targets, *_ = self.training
        steps = min(max_steps, epochs * math.ceil(len(inputs) / self.batch))
        shuffles = [
            torch.randperm(len(inputs), generator=generator) for _ in range(math.ceil(steps * self.batch / len(inputs)))
        ]
        self.course = Course(
            torch.nn.functional.pad(inputs, (0, 1), value=1),
            targets if self.labels else (targets - self.shift) / self.scale,
            torch.cat(shuffles)[: steps * self.batch].view(steps, -1).to(device),
            [
                torch.empty(shape).uniform_(-1, 1, generator=generator).to(device)
                for shape in self.designs.largest.shapes
            ],
            torch.rand(depth[1], width[1], DRAWS + self.batch, generator=generator).to(device),
        )

    def compile_itself(self, compiler: Compiles) -> bool:
        self.warn("problem=tune is not compiled, since every batch has another shape.")
        return True

    def draw_cases(self, count: int, draws: Draws) -> Cases:
        return ()

    def score(self, genomes: Tensor, cases: Cases) -> Evaluation:
        designs = [self.designs.read(genes) for genes in genomes.tolist()]
        scores, weights = (
            genomes.new_zeros(len(genomes), 2),
            genomes.new_zeros(len(genomes), self.workload.trained_weights),
        )
        (inputs, *columns), room = self.validation, block_floats(genomes.device)
        for members in groups(designs, len(inputs), room):
            batch = Batch([designs[index] for index in members], self.course)
            batch.train()
            pieces = inputs.split(max(64, room // (len(members) * max(batch.widths))), 1)
            outputs = torch.cat([batch(piece) for piece in pieces], 2).mul_(self.scale).add_(self.shift)
            scores[members, 0] = self.judge(outputs, *columns).float()
            for place, index in enumerate(members):
                weights[index, : designs[index].parameters] = batch.trained(place)
                scores[index, 1] = designs[index].parameters
        return Evaluation(scores, weights)

    def validate(self, genomes: Tensor) -> Tensor:
        """Of designs that are followed by their trained weights."""
        inputs, *columns = self.validation
        sizes = genomes.new_tensor(
            [self.designs.read(genes).parameters for genes in genomes[:, : self.space.size].tolist()]
        )
        return torch.stack([self.judge(self.outputs(genomes, inputs), *columns).float(), sizes], 1)

    def genomes_from(self, source: Source) -> Tensor:
        if source.genomes.shape[1] != self.space.size + self.workload.trained_weights:
            raise GaevoError("start must be a run of problem=tune with the same depth, width and select_columns.")
        return source.genomes[:, : self.space.size]

    def test(self, champion: torch.nn.Module) -> Report:
        report = super().test(champion)
        return report._replace(metrics=report.metrics | {"parameters": sum(p.numel() for p in champion.parameters())})

    def design(self, genome: Tensor) -> dict[str, Any]:
        design = self.designs.read(genome[: self.space.size].tolist())._asdict()
        design["columns"] = [self.columns[column] for column in design["columns"]]
        return {name: value for name, value in design.items() if name not in ("features", "outputs")}

    def sample(self, genome: Tensor, turn: int) -> str:
        design = self.design(genome)
        rates = "learning rate {learning_rate:.2g}, weight decay {weight_decay:.2g}, dropout {dropout:.2f}".format(
            **design
        )
        columns = f"{len(design['columns'])} of {len(self.columns)} columns"
        return f"{design['hidden']} {design['activation']}, {rates}, {columns}"
