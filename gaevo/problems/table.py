"""Classification or regression on the user's own rows."""

import math
from copy import deepcopy
from functools import partial
from typing import Any, Unpack

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from gaevo.core.directions import direction
from gaevo.core.errors import GaevoError
from gaevo.core.users_code import as_alone
from gaevo.models.base import ModelFactory
from gaevo.models.layers import Centre, Rescale, Standardise
from gaevo.models.source import Source
from gaevo.problems.dataset import Dataset, fingerprint
from gaevo.problems.metrics import CLASSIFICATION, REGRESSION, Metric, unless_broken
from gaevo.settings.kinds import Code, Count, MetricName, Share
from gaevo.settings.parts import dotted_name
from gaevo.tables.from_arrays import from_arrays
from gaevo.tables.from_sheet import from_sheet
from gaevo.tables.overlap import kept_apart, marks_of
from gaevo.tables.rows import Rows, TableSettings

MOST_VALIDATION = 10_000  # Rows. More would choose no better, and a generation would cost more on a larger table.
UNKNOWN_ROWS = "start does not say which rows it trained on. If any are in this test, they flatter its score."


class Table(Dataset):
    """Inputs and a numeric target are scaled by the training rows. Only arrays for a user's own module are not."""

    def __init__(
        self,
        model: ModelFactory,
        source: Source | None = None,
        *,
        metric: MetricName | Code | None,
        maximise: bool | None,
        batch: Count,
        smoothing: Share,
        **table: Unpack[TableSettings],
    ) -> None:
        rows = load_rows(table, source.metadata if source else None, centre=not model.own and not table["legacy"])
        self.fingerprint = fingerprint(*rows.training, *rows.validation, *rows.test)
        earlier = source.tensors.get("row_marks") if source else None
        if earlier is not None:
            rows = kept_apart(rows, earlier, table)
        elif source and source.metadata.get("fingerprint") != self.fingerprint:
            rows.notices.append(UNKNOWN_ROWS)
        self.row_marks = marks_of(rows, earlier)
        """Which part each row is in, for a later run that starts from this one."""
        if table["extra"] and not callable(metric):
            raise GaevoError("problem.extra hands columns to a metric of your own, and problem.metric names none.")
        self.centring = [] if rows.offsets is None else [Centre(torch.from_numpy(rows.offsets))]
        inputs, targets, *_ = rows.training
        as_they_are = model.own and rows.schema is None
        if as_they_are and any(part[0].isnan().any() for part in rows[:3]):
            raise GaevoError("the inputs have NaN in them, and a module of your own is given them as they are.")
        flat = inputs.reshape(len(inputs), -1).float()
        self.opening = [] if as_they_are else [*[nn.Flatten()] * (inputs.dim() > 2), _standardiser(flat)]
        if inputs.dim() == 1 and not as_they_are:
            raise GaevoError("the inputs need a column axis: [rows, 1], and not [rows].")
        scaled = not rows.labels and not as_they_are
        self.scale, self.shift = (
            (targets.double().std(correction=0).item(), targets.double().mean().item()) if scaled else (1, 0)
        )
        if source:
            self._keep_scaling(source, rows)

        self.metadata = {
            "input_shape": list(inputs.shape[1:]),
            "integers": as_they_are and not inputs.is_floating_point(),
        }
        self.metadata |= {"table": rows.schema} if rows.schema else {"labels": rows.labels}
        self.metadata |= {} if rows.schema or table["legacy"] else {"missing": table["missing"]}
        self.metadata |= {} if rows.offsets is None else {"offsets": rows.offsets.tolist()}
        self.notices = [_announcement(rows, flat.shape[1]), *rows.notices]
        stride = math.ceil(len(rows.validation[0]) / MOST_VALIDATION)
        rows = rows._replace(validation=tuple(column[::stride] for column in rows.validation))
        training, validation = ((self._prepared(part[0]), *part[1:]) for part in (rows.training, rows.validation))
        test = rows.test if as_they_are else (rows.test[0].float(), *rows.test[1:])
        example = inputs[:3] if as_they_are else training[0][:3]
        network = model(flat.shape[1], len(rows.labels or "y"), example, raw=as_they_are)
        labels = rows.labels and [str(label) for label in rows.labels]
        chosen = chosen_metric(metric, maximise, labels) if metric else None
        super().__init__(network, training, validation, test, batch, labels, chosen, smoothing)

    def outputs(self, genomes: Tensor, inputs: Tensor) -> Tensor:
        outputs = self.model(genomes, inputs)
        return outputs if (self.scale, self.shift) == (1, 0) else outputs.mul_(self.scale).add_(self.shift)

    def champion(self, genome: Tensor) -> nn.Sequential:
        closing = [] if (self.scale, self.shift) == (1, 0) else [Rescale(self.scale, self.shift)]
        return nn.Sequential(*deepcopy([*self.centring, *self.opening]), *super().champion(genome), *closing).eval()

    def test_outputs(self, champion: Any) -> Tensor:
        return super().test_outputs(champion[1:] if self.centring else champion)  # The test rows are centred already.

    def _keep_scaling(self, source: Source, rows: Rows) -> None:
        if "labels" in source.metadata and source.metadata["labels"] != rows.labels:
            raise GaevoError(f"start was evolved for the classes {source.metadata['labels']}, and not {rows.labels}.")
        if self.opening and (standardiser := source.layer(len(self.centring) + len(self.opening) - 1, Standardise)):
            if (before := len(standardiser.mean)) != (now := rows.training[0][0].numel()):
                raise GaevoError(f"start was evolved on {before:,} features, but this table has {now:,}.")
            self.opening[-1], closing = standardiser, source.layer(-1, Rescale)
            self.scale, self.shift = (closing.scale.item(), closing.shift.item()) if closing else (1, 0)

    def _prepared(self, inputs: Tensor) -> Tensor:
        return nn.Sequential(*self.opening)(inputs.float()).reshape(len(inputs), -1)


def load_rows(settings: TableSettings, earlier: dict[str, Any] | None = None, centre: bool = True) -> Rows:
    """With the metadata of an `earlier` run, columns become the features that they did there."""
    path, data = settings["path"], settings["data"]
    if (path is None) == (data is None):
        raise GaevoError("set problem.path to a CSV, TSV, Parquet or xlsx file; or from Python, problem.data.")
    if isinstance(data, tuple | list) and len(data) == 2 and isinstance(data[0], pd.DataFrame):
        name, test = str(getattr(data[1], "name", None) or "target"), settings["test"]
        data = _joined(data, name)
        settings = settings | {"target": name, "test": _joined(test, name) if isinstance(test, tuple | list) else test}
    if data is None or isinstance(data, pd.DataFrame | str):
        return from_sheet(path or data, settings, earlier.get("table") if earlier else None)
    return from_arrays(data, settings, earlier, centre)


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


def _standardiser(inputs: Tensor) -> Standardise:
    """Features that are only ever 0 or 1 keep their scale, or a rare one would drown the rest."""
    means, scales = [], []
    for columns in inputs.split(max(1, 2**23 // len(inputs)), 1):
        values = columns.double()
        means.append(values.nanmean(0).nan_to_num())
        spread = (values - means[-1]).square_().nanmean(0).sqrt().nan_to_num()
        binary = ((values == 0) | (values == 1) | values.isnan()).all(0)
        scales.append(torch.where(spread > 1e-30, torch.where(binary, 1, 1 / spread), 0))
    return Standardise(torch.cat(means), torch.cat(scales))


def _announcement(rows: Rows, features: int) -> str:
    task = f"Classification into {len(rows.labels)} classes" if rows.labels else "Regression"
    sizes = "{:,} training, {:,} validation and {:,} test rows".format(*(len(part[0]) for part in rows[:3]))
    return f"{task} (problem.task changes that), from {features:,} features, with {sizes}."
