"""Classification or regression on the user's own rows."""

import math
from collections.abc import Iterator, Mapping
from copy import deepcopy
from functools import partial
from typing import Any, Literal, Unpack

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from gaevo.core.devices import CPU
from gaevo.core.directions import direction
from gaevo.core.errors import GaevoError
from gaevo.core.state import restored
from gaevo.core.users_code import as_alone
from gaevo.models.base import ModelFactory
from gaevo.models.layers import Centre, LogitAdjustment, Rescale, Tame
from gaevo.models.mlp import MLP
from gaevo.models.source import Source
from gaevo.problems.base import Cases
from gaevo.problems.dataset import fingerprint
from gaevo.problems.metrics import CLASSIFICATION, REGRESSION, Metric, unless_broken
from gaevo.problems.scaling import rescaling, standardising, taming
from gaevo.problems.steering import Steered
from gaevo.problems.strata import even_slots, fixed_sample, slots_for_rare_classes
from gaevo.problems.survey import Plan, plan_for
from gaevo.settings.kinds import Code, Count, MetricName, NonNegative, Share
from gaevo.settings.parts import dotted_name
from gaevo.tables.from_arrays import from_arrays
from gaevo.tables.from_sheet import from_sheet
from gaevo.tables.overlap import kept_apart, marks_of
from gaevo.tables.rows import Rows, TableSettings

MOST_VALIDATION = 10_000  # Rows. More would choose no better, and a generation would cost more on a larger table.
UNEVEN = 1.5  # How many times as common as the rarest class the commonest must be.
RAREST_IN_BATCH, LARGEST_BATCH = 4, 4096  # Rows, where a metric steers, since that takes no weights.
UNKNOWN_ROWS = "start does not say which rows it trained on. If any are in this test, they flatter its score."


class Table(Steered):
    """Inputs and a numeric target are scaled by the training rows. Only arrays for a user's own module are not."""

    remembered = (*Steered.remembered, "plan")  # So that a run goes on as it began, whatever a survey would say now.
    evolves_weights = True
    scale: float

    def __init__(
        self,
        model: ModelFactory,
        source: Source | None = None,
        stored_entries: Mapping[str, Tensor | float] | None = None,
        *,
        metric: MetricName | Code | None,
        maximise: bool | None,
        steer: Literal["auto", "loss", "metric"],
        batch: Count | Literal["auto"],
        penalty: NonNegative | Literal["auto"],
        tame: bool | Literal["auto"],
        smoothing: Share,
        **table: Unpack[TableSettings],
    ) -> None:
        wants_classes = isinstance(metric, str) and metric in CLASSIFICATION
        rows = self._read(table, source, centre=not model.own and not table["legacy"], may_count=not wants_classes)
        if table["extra"] and not callable(metric):
            raise GaevoError("problem.extra hands columns to a metric of your own, and problem.metric names none.")
        inputs, targets, *_ = rows.training
        as_they_are, labels = model.own and rows.schema is None, rows.labels and [str(x) for x in rows.labels]
        _require_usable(rows, as_they_are)
        self.metadata = {**self.metadata, "integers": as_they_are and not inputs.is_floating_point()}
        counts = targets.bincount(minlength=len(labels)).clamp(min=1) if labels else torch.ones(1)
        shares, stratifies = (counts / counts.sum())[:, None], bool(labels) and not table["legacy"]
        is_uneven = stratifies and self.evolves_weights and bool(counts.max() > UNEVEN * counts.min())
        by_loss = not metric or steer == "loss" or (steer == "auto" and not callable(metric))
        if not by_loss and penalty not in ("auto", 0):
            raise GaevoError("problem.penalty is added to the loss, but the metric steers. Set problem.steer=loss.")
        if is_uneven and not metric:
            self.note("The classes are uneven, so d2 picks the champion: 0 for a blind guess, and 1 at best.")
        metric = metric or ("d2" if is_uneven else "accuracy" if labels else "mse")

        self.opening = [] if as_they_are else standardising(inputs, source)
        features = self._prepared(inputs)
        surveys = self.evolves_weights and not (as_they_are or table["legacy"] or stored_entries)
        plan = plan_for(features, targets) if surveys else restored(Plan(), stored_entries or {}, CPU, "problem.plan")
        wants_taming = not as_they_are and (plan.tame if tame == "auto" else tame)
        tamer = source.only("tame", Tame) if source else taming(features) if wants_taming else None
        if tamer and tamer.is_wild.any():
            self.opening, features = [*self.opening, tamer], tamer(features)
        if batch == "auto":
            needed = 0 if by_loss else min(LARGEST_BATCH, math.ceil(RAREST_IN_BATCH / shares.min().item()))
            batch = max(plan.batch, len(counts), needed)
        validation, weights = _validation_sample(rows.validation, stratifies, takes_weights=not callable(metric))
        example = inputs[:3] if as_they_are else features[:3]
        super().__init__(
            model(features.shape[1], len(counts), example, raw=as_they_are, hidden=[plan.width] * plan.depth),
            (features, *rows.training[1:]),
            (self._prepared(validation[0]), *validation[1:]),
            rows.test if as_they_are else (rows.test[0].float(), *rows.test[1:]),
            batch,
            labels,
            chosen_metric(metric, maximise, labels),
        )

        device, self.plan, self.generations = self.space.device, plan, plan.generations
        self.scale, shift = (1, 0) if as_they_are else rescaling(targets, shares if is_uneven else None, source)
        self.shift = shift.to(device) if isinstance(shift, Tensor) else shift
        self.shares, self.validation_weights = shares.to(device), tuple(x.to(device) for x in weights)
        if penalty == "auto":  # A module's own weights may be meant to be large.
            penalty = plan.penalty if by_loss and not model.own else 0
        if by_loss:
            self.steer_by_loss(metric, targets, smoothing, penalty)
        if stratifies and self.noisy and self.evolves_weights:
            self.stratify(targets)
        if surveys and isinstance(self.model, MLP) and not model.own:
            hidden, tames = [layer.outputs for layer in self.model.layers[:-1]], isinstance(self.opening[-1], Tame)
            chosen = f"problem.batch={self.batch} problem.penalty={penalty:g} problem.tame={str(tames).lower()}"
            self.note(f"For this table: model.hidden={str(hidden).replace(' ', '')} {chosen}.")

    def outputs(self, genomes: Tensor, inputs: Tensor) -> Tensor:
        outputs = self.model(genomes, inputs)
        return outputs.mul_(self.scale).add_(self.shift) if self._rescales else outputs

    def champion(self, genome: Tensor) -> nn.Sequential:
        closing: list[nn.Module] = []
        if self._rescales:
            closing.append(Rescale(self.scale, self.shift[:, 0] if isinstance(self.shift, Tensor) else self.shift))
        if self.adjustment:
            outputs = self.validation_outputs(genome[None].to(self.space.device))
            closing.append(LogitAdjustment(self.offsets(outputs).flatten()))
        return nn.Sequential(*deepcopy([*self.centring, *self.opening]), *super().champion(genome), *closing).eval()

    def test_outputs(self, champion: Any) -> Tensor:
        return super().test_outputs(champion[1:] if self.centring else champion)  # The test rows are centred already.

    @property
    def _rescales(self) -> bool:
        return isinstance(self.shift, Tensor) or (self.scale, self.shift) != (1, 0)

    def _read(self, table: TableSettings, source: Source | None, centre: bool, may_count: bool) -> Rows:
        """The rows, in parts that agree with those of the `source`."""
        rows = load_rows(table, source.metadata if source else None, centre, may_count)
        if source and "labels" in source.metadata and source.metadata["labels"] != rows.labels:
            raise GaevoError(f"start was evolved for the classes {source.metadata['labels']}, and not {rows.labels}.")
        self.fingerprint = fingerprint(*rows.training, *rows.validation, *rows.test)
        earlier = source.tensors.get("row_marks") if source else None
        if earlier is not None:
            rows = kept_apart(rows, earlier, table)
        elif source and source.metadata.get("fingerprint") != self.fingerprint:
            rows.notices.append(UNKNOWN_ROWS)
        self.row_marks = marks_of(rows, earlier)
        """Which part each row is in, for a later run that starts from this one."""
        self.centring = [] if rows.offsets is None else [Centre(torch.from_numpy(rows.offsets))]
        self.metadata = {"input_shape": list(rows.training[0].shape[1:])}
        self.metadata |= {"table": rows.schema} if rows.schema else {"labels": rows.labels}
        self.metadata |= {} if rows.schema or table["legacy"] else {"missing": table["missing"]}
        self.metadata |= {} if rows.offsets is None else {"offsets": rows.offsets.tolist()}
        self.notices = [_announcement(rows, rows.training[0][0].numel()), *rows.notices, *_absent_classes(rows)]
        return rows

    def _prepared(self, inputs: Tensor) -> Tensor:
        return nn.Sequential(*self.opening)(inputs.float()).reshape(len(inputs), -1)


def load_rows(
    settings: TableSettings, earlier: dict[str, Any] | None = None, centre: bool = True, may_count: bool = True
) -> Rows:
    """With the metadata of an `earlier` run, columns become the features that they did there."""
    path, data = settings["path"], settings["data"]
    if (path is None) == (data is None):
        raise GaevoError("set problem.path to a CSV, TSV, Parquet or xlsx file; or from Python, problem.data.")
    if isinstance(data, tuple | list) and len(data) == 2 and isinstance(data[0], pd.DataFrame):
        name, test = str(getattr(data[1], "name", None) or "target"), settings["test"]
        data = _joined(data, name)
        settings = settings | {"target": name, "test": _joined(test, name) if isinstance(test, tuple | list) else test}
    if data is None or isinstance(data, pd.DataFrame | str):
        return from_sheet(path or data, settings, earlier.get("table") if earlier else None, may_count)
    return from_arrays(data, settings, earlier, centre, may_count)


def chosen_metric(metric: Any, maximise: bool | None, labels: list[str] | None) -> tuple[str, Metric]:
    if callable(metric):
        own = Metric(partial(_own_metric, as_alone(metric), bool(labels)), direction(metric, maximise))
        return dotted_name(metric).rpartition(".")[2], own
    standard, task = (CLASSIFICATION, "classification") if labels else (REGRESSION, "regression")
    if metric not in standard:
        raise GaevoError(
            f"problem.metric is {metric}, but this is {task}: use {', '.join(standard)}, or set problem.task."
        )
    return metric, standard[metric]


def _own_metric(function: Any, classifies: bool, outputs: Tensor, *columns: Tensor) -> Tensor:
    scores = function(outputs.softmax(1).mT if classifies else outputs[:, 0].clone(), *(c.clone() for c in columns))
    if not torch.is_tensor(scores) or scores.shape != outputs.shape[:1]:
        came = f"shape {list(scores.shape)}" if torch.is_tensor(scores) else type(scores).__name__
        raise GaevoError(
            f"problem.metric must give a tensor of shape [{len(outputs)}], a score for each network, not {came}."
        )
    return unless_broken(outputs, scores.detach().double())


def _joined(pair: Any, name: str) -> pd.DataFrame:
    inputs, targets = pair[0], np.asarray(pair[1]).ravel()
    if len(inputs) != len(targets):
        raise GaevoError(f"there are {len(inputs):,} rows of inputs, but {len(targets):,} targets.")
    if name in inputs:
        raise GaevoError(f'the target, "{name}", is among the inputs too. Drop it there.')
    return inputs.assign(**{name: targets})


def _require_usable(rows: Rows, as_they_are: bool) -> None:
    if as_they_are and any(part[0].isnan().any() for part in rows[:3]):
        raise GaevoError("the inputs have NaN in them, and a module of your own is given them as they are.")
    if rows.training[0].dim() == 1 and not as_they_are:
        raise GaevoError("the inputs need a column axis: [rows, 1], and not [rows].")


def _validation_sample(columns: Cases, stratifies: bool, takes_weights: bool) -> tuple[Cases, Cases]:
    """As many of the validation rows as are used, and their weights if they need any."""
    targets = columns[1]
    if len(targets) <= MOST_VALIDATION or not stratifies:
        return tuple(column[:: math.ceil(len(targets) / MOST_VALIDATION)] for column in columns), ()
    slots = (slots_for_rare_classes if takes_weights else even_slots)(targets, MOST_VALIDATION)
    rows, weights = fixed_sample(targets, slots)
    return tuple(column[rows] for column in columns), (weights,) if takes_weights else ()


def _announcement(rows: Rows, features: int) -> str:
    task = f"Classification into {len(rows.labels)} classes" if rows.labels else "Regression"
    sizes = "{:,} training, {:,} validation and {:,} test rows".format(*(len(part[0]) for part in rows[:3]))
    return f"{task} (problem.task changes that), from {features:,} features, with {sizes}."


def _absent_classes(rows: Rows) -> Iterator[str]:
    labels = rows.labels or []
    for name, (_, targets, *_) in zip(("training", "validation", "test"), rows[:3]) if labels else ():
        if absent := [repr(labels[code]) for code in np.setdiff1d(range(len(labels)), targets)]:
            yield f"The {name} rows lack the class(es) {', '.join(absent[:5])}, so the scores say nothing of those."
