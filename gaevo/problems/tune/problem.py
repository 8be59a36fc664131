"""A generation trains every design by gradient descent, and scores it on rows that it did not train on."""

import math
from typing import Any, Literal, Unpack

import torch
from torch import Generator, Tensor

from gaevo.core.answer import Evaluation
from gaevo.core.devices import block_floats, require_memory
from gaevo.core.draws import Draws
from gaevo.core.errors import GaevoError
from gaevo.core.evaluation import Measure
from gaevo.models.source import Source
from gaevo.problems.base import Cases, Compiles, Report, Workload
from gaevo.problems.table import MOST_VALIDATION, Table
from gaevo.problems.tune.designs import Designs
from gaevo.problems.tune.grouping import groups
from gaevo.problems.tune.training import DRAWS, Batch, Course
from gaevo.settings.kinds import Activations, Code, Count, CountRange, DropoutRange, MetricName, PositiveRange
from gaevo.tables.rows import TableSettings

FOLDS, FEW_ROWS = 5, 5000  # With more rows, those for validation are enough to choose by.


class Tune(Table):
    """Designs differ in shape, so they are read on the host."""

    evolves_weights = False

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
        folds: Count | Literal["auto"],
        epochs: Count,
        max_steps: Count,
        batch: Count,
        metric: MetricName | Code | None,
        maximise: bool | None,
        **table: Unpack[TableSettings],
    ) -> None:
        ranges = {"depth": depth, "width": width, "activation": activation, "dropout": dropout}
        ranges |= {"learning_rate": learning_rate, "weight_decay": weight_decay}

        def designs(inputs: int, outputs: int, example: Tensor, **ignored: Any) -> Designs:
            columns = self.metadata.get("table", {}).get("columns")
            self.columns = [column["name"] for column in columns] if columns else list(range(inputs))
            sizes = [len(column["features"]) for column in columns] if columns else [1] * inputs
            self.designs = Designs(ranges, sizes, outputs, select_columns, device)
            return self.designs

        factory: Any = designs
        factory.own = False
        plainly: Any = {"steer": "metric" if table["legacy"] else "auto", "penalty": 0, "tame": False, "smoothing": 0}
        super().__init__(factory, source, metric=metric, maximise=maximise, batch=batch, **plainly, **table)
        if self.labels and not metric:  # Accuracy on a few rows would tie, and luck would choose.
            self.metric, self.objective = self.standard["cross_entropy"], self.fitness
        self.fitness = self.objective
        self.objectives = self.objective, Measure("parameters", maximise=False)
        self.metadata = {**self.metadata, "design_layout": self.space.size + self.designs.largest.parameters}
        self.folds = _fold_count(folds, len(self.training[0]) + len(self.validation[1]), table)
        self.generations = 60 if self.folds == 1 else 20
        if self.folds > 1:
            if len(self.training[0]) + len(self.validation[1]) > MOST_VALIDATION:
                raise GaevoError(f"problem.folds is for up to {MOST_VALIDATION:,} rows. With more, set it to 1.")
            validation = self.validation[0].T, *self.validation[1:]
            self.training = tuple(torch.cat(pair) for pair in zip(self.training, validation))
            self.validation = self.training[0].T.contiguous(), *self.training[1:]
            self.note(f"Designs are validated in {self.folds} folds of the training and validation rows together.")
        inputs, targets, *_ = self.training
        trained = self.designs.largest.parameters + (self.folds > 1) * self.designs.outputs * len(inputs)
        self.noisy, self.workload = False, Workload(trained_weights=trained, on_host=True)
        advice = "Lower problem.width or problem.depth."
        require_memory(16 * self.folds * self.designs.largest.parameters, device, "the largest design", advice)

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
            _dealt(targets, shuffles[0].to(device), self.folds),
            copies=1 + self.folds if self.folds > 1 else 1,
        )

    def compile_itself(self, compiler: Compiles) -> bool:
        self.warn("problem=tune is not compiled, since every batch has another shape.")
        return True

    def draw_cases(self, count: int, draws: Draws) -> Cases:
        return ()

    def score(self, genomes: Tensor, cases: Cases) -> Evaluation:
        """With folds, the trained weights are followed by each row's outputs from the copy that left it out."""
        designs, copies = [self.designs.read(genes) for genes in genomes.tolist()], self.course.copies
        scores = genomes.new_zeros(len(genomes), 2)
        weights = genomes.new_zeros(len(genomes), self.workload.trained_weights)
        (inputs, *columns), room = self.validation, block_floats(genomes.device) // copies
        for members in groups(designs, len(inputs), room):
            batch = Batch([designs[index] for index in members], self.course)
            batch.train()
            pieces = inputs.split(max(64, room // (len(members) * max(batch.widths))), 1)
            outputs = torch.cat([batch(piece) for piece in pieces], 2).mul_(self.scale).add_(self.shift)
            if copies > 1:
                by_design = outputs.unflatten(0, (-1, copies))
                outputs = by_design.gather(1, self.course.folds.expand_as(by_design[:, :1]))[:, 0]
                weights[members, self.designs.largest.parameters :] = outputs.flatten(1)
            scores[members, 0] = self.judge(outputs, *columns).float()
            for place, index in enumerate(members):
                weights[index, : designs[index].parameters] = batch.trained(place)
                scores[index, 1] = designs[index].parameters
        return Evaluation(scores, trained_weights=weights)

    def validate(self, genomes: Tensor) -> Tensor:
        """Of designs that are followed by what `score` gave for them."""
        (inputs, *columns), genes = self.validation, self.space.size
        sizes = genomes.new_tensor([self.designs.read(row).parameters for row in genomes[:, :genes].tolist()])
        if self.folds > 1:
            outputs = genomes[:, genes + self.designs.largest.parameters :].unflatten(1, (self.designs.outputs, -1))
        else:
            outputs = self.outputs(genomes, inputs)
        return torch.stack([self.judge(outputs, *columns).float(), sizes], 1)

    def genomes_from(self, source: Source) -> Tensor:
        layout = source.metadata.get("design_layout", source.genomes.shape[1])
        if layout != self.metadata["design_layout"]:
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


def _fold_count(folds: int | Literal["auto"], rows: int, table: TableSettings) -> int:
    is_shuffled = table["time"] is None and table["group"] is None
    if folds == "auto":
        return FOLDS if is_shuffled and FOLDS <= rows <= FEW_ROWS else 1
    if folds > 1 and not is_shuffled:
        raise GaevoError("problem.folds would mix the rows that problem.time or problem.group keeps apart. Use 1.")
    if folds > rows:
        raise GaevoError(f"problem.folds is {folds}, but there are only {rows} rows to share among them.")
    return folds


def _dealt(targets: Tensor, shuffle: Tensor, folds: int) -> Tensor:
    """Each row's fold, from 1. Rows are dealt out in the order of their targets, so that the folds are alike."""
    return shuffle[targets[shuffle].argsort(stable=True)].argsort() % folds + 1
