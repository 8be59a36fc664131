"""`predict` and `evaluate`: a table's champion on new rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from gaevo.api.loading import Module, Place, stored
from gaevo.core.errors import GaevoError, say, unknown
from gaevo.core.users_code import gaevo_mode
from gaevo.models.layers import adjustment_of
from gaevo.problems.dataset import outputs_for
from gaevo.problems.metrics import CLASSIFICATION, REGRESSION, standard_scores
from gaevo.problems.table import chosen_metric
from gaevo.settings.parts import bind
from gaevo.tables.columns import encode, extra_columns
from gaevo.tables.from_arrays import blanked
from gaevo.tables.reading import read
from gaevo.tables.sheet import Sheet, Spelling
from gaevo.tables.targets import drop_unlabelled, encode_target


@gaevo_mode()
def predict(
    run_dir: Place, data: Any, model: Module = None, member: int | None = None, **spelling: Any
) -> pd.DataFrame:
    """A row for each row of `data`, a file or a DataFrame: its identifiers, class probabilities, and `prediction`.

    `spelling` is `decimal`, `day_first`, `missing`, `sheet`, `header` or `names`, as in problem=table.
    """
    network, metadata = _open(run_dir, model, member)
    identifiers = {}
    if schema := metadata.get("table"):
        sheet = _read(data, schema, [], spelling)
        outputs, labels = _outputs(network, sheet, schema), schema["target"]["labels"]
        identifiers = {name: sheet[name].array for name in schema["identifiers"] if sheet.find(name)}
    elif list(np.shape(data)[1:]) == metadata["input_shape"] and np.ndim(data):
        dtype = torch.int64 if metadata["integers"] else torch.float64 if "offsets" in metadata else torch.float32
        inputs = torch.as_tensor(blanked(np.array(data), Spelling(missing=metadata.get("missing", []))), dtype=dtype)
        outputs, labels = outputs_for(network, inputs), metadata["labels"]
    else:
        raise GaevoError(f"this run learnt from arrays, so it takes one of shape {['rows', *metadata['input_shape']]}.")
    if labels is None:
        answers = {"prediction": outputs[:, 0].numpy()}
    else:
        probabilities = (outputs - adjustment_of(network)).softmax(1)
        answers = {f"p({label})": column.numpy() for label, column in zip(labels, probabilities.T)}
        answers["prediction"] = pd.Series(labels).to_numpy()[outputs.argmax(1).numpy()]
    index = data.index if isinstance(data, pd.DataFrame) else None
    return pd.DataFrame({name: x for name, x in identifiers.items() if name not in answers} | answers, index=index)


@gaevo_mode()
def evaluate(
    run_dir: Place,
    data: Any,
    model: Module = None,
    member: int | None = None,
    metric: Any = None,
    maximise: bool | None = None,
    **spelling: Any,
) -> dict[str, float]:
    """The usual metrics on the labelled rows of `data`, and your own `metric` if you pass it again."""
    network, metadata = _open(run_dir, model, member)
    if not (schema := metadata.get("table")):
        raise GaevoError("this run learnt from arrays, which have no columns to match. Score gaevo.predict's answers.")
    target, labels = schema["target"], schema["target"]["labels"]
    sheet = _read(data, schema, [target["name"]], spelling)
    sheet.verbatim |= {target["name"]} if target.get("verbatim") else set()
    drop_unlabelled(sheet, target["name"])
    targets = torch.from_numpy(encode_target(sheet, target))
    outputs = _outputs(network, sheet, schema).T[None]
    standard = CLASSIFICATION if labels else REGRESSION
    scores = {"rows": len(targets)} | standard_scores(outputs, targets, adjustment_of(network))
    if metric is not None and metric not in standard:
        if isinstance(metric, str) and "." not in metric:
            raise unknown("metric", metric, standard)
        name, own = chosen_metric(bind("metric", {"_target_": metric}), maximise, labels)
        extra = map(torch.from_numpy, extra_columns(sheet, schema["extra"]))
        scores[name] = own.function(outputs - adjustment_of(network)[:, None], targets, *extra).item()
    return scores


def _open(run_dir: Place, model: Module, member: int | None) -> tuple[nn.Module, dict[str, Any]]:
    champion, _, metadata = stored(run_dir, model, member)
    if not metadata.keys() & {"table", "labels"} or isinstance(champion, Tensor):
        raise GaevoError(f"the run in {run_dir} did not learn from a table. Call gaevo.load(RUN) on your inputs.")
    return champion, metadata


def _read(data: Any, schema: dict[str, Any], more: Sequence[str], spelling: dict[str, Any]) -> Sheet:
    wanted = [*(column["name"] for column in schema["columns"]), *more]
    given = Spelling.checked(spelling)
    given.missing = [*given.missing, *schema["missing"]]
    given.legacy = schema.get("legacy", True)
    if not given.names and not given.header:
        given.names, given.optional = schema.get("names", []), schema["target"]["name"]
    if given.header is None and (schema.get("header") or not given.names):
        given.header = True  # The training table had one, even if its names look like numbers.
    sheet = read(data, wanted, given)
    sheet.habit = Spelling(decimal=schema["decimal"], day_first=schema["day_first"])
    return sheet


def _outputs(network: nn.Module, sheet: Sheet, schema: dict[str, Any]) -> Tensor:
    inputs: np.ndarray = encode(sheet, schema["columns"])
    for notice in sheet.notices:
        say(notice)
    return outputs_for(network, torch.from_numpy(inputs))
