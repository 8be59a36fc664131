"""Rows from `(inputs, targets)`, as arrays or tensors. Inputs may have any shape."""

from typing import Any

import numpy as np
import pandas as pd
import torch

from gaevo.core.errors import GaevoError
from gaevo.tables import splitting
from gaevo.tables.columns import offset_for
from gaevo.tables.numbers import coded
from gaevo.tables.reading import read
from gaevo.tables.rows import Rows, TableSettings, share_for_test, take
from gaevo.tables.sheet import Sheet, Spelling
from gaevo.tables.targets import describe_target, drop_unlabelled, encode_target

BY_NAME = ("target", "ignore", "numeric", "categorical", "extra", "time", "group")


def from_arrays(
    data: Any, settings: TableSettings, earlier: dict[str, Any] | None, centre: bool, may_count: bool
) -> Rows:
    """`earlier` is the metadata of the run that this one starts from."""
    if named := [name for name in BY_NAME if settings.get(name) not in (None, [])]:
        raise GaevoError(f"problem.{named[0]} names a column, and arrays have no names. Use a DataFrame.")
    inputs, sheet = _unpack(data, "problem.data", settings)
    may_count &= sheet["targets"].dtype.kind == "f" and not (settings["legacy"] or (earlier and earlier.get("labels")))
    target = describe_target(sheet, "targets", settings["task"], may_count)
    centre &= not np.can_cast(inputs.dtype, np.float32)
    offsets = np.array(earlier.get("offsets", 0) if earlier else offset_for(inputs) if centre else 0, np.float32)
    everything = [_narrowed(inputs, offsets), encode_target(sheet, target)]
    strata = everything[1] if target["labels"] else np.zeros(len(inputs))
    shares = settings["validation"], share_for_test(settings)
    parts = [take(everything, rows) for rows in splitting.at_random(strata, *shares, settings["split_seed"])]
    if not shares[1]:
        test_inputs, other = _unpack(settings["test"], "problem.test", settings)
        if test_inputs.shape[1:] != inputs.shape[1:]:
            raise GaevoError(f"a row of problem.test has shape {test_inputs.shape[1:]}, and not {inputs.shape[1:]}.")
        parts[2] = take([_narrowed(test_inputs, offsets), encode_target(other, target)])
    return Rows(parts[0], parts[1], parts[2], target["labels"], None, sheet.notices, offsets if offsets.any() else None)


def _unpack(data: Any, setting: str, settings: TableSettings) -> tuple[np.ndarray, Sheet]:
    """The inputs of the rows that have a target, and those targets."""
    if not isinstance(data, tuple | list) or len(data) != 2:
        raise GaevoError(f"{setting} must be a DataFrame, or a pair (inputs, targets).")
    inputs, targets = (np.asarray(part.detach().cpu() if torch.is_tensor(part) else part) for part in data)
    if inputs.dtype.kind not in "biuf" or not inputs.ndim or targets.shape not in [(len(inputs),), (len(inputs), 1)]:
        came = f"{inputs.dtype} inputs of shape {list(inputs.shape)} and targets of shape {list(targets.shape)}"
        raise GaevoError(f"{setting} needs numbers [rows, ...] and targets [rows], but it has {came}.")
    if (np.abs(inputs) > np.finfo(np.float32).max).any():
        raise GaevoError(f"{setting} has inputs that are infinite, or too large for float32.")
    spelling = Spelling(missing=[] if settings["legacy"] else [*settings["missing"]], legacy=settings["legacy"])
    sheet = read(pd.DataFrame({"targets": targets.ravel()}), [], spelling)
    sheet.name = setting
    drop_unlabelled(sheet, "targets", spelling.legacy)
    return blanked(inputs[sheet.frame.index - 1], spelling), sheet


def blanked(inputs: np.ndarray, spelling: Spelling) -> np.ndarray:
    """With NaN in place of the numbers that stand for no value."""
    return np.where(absent, np.nan, inputs) if (absent := coded(inputs, spelling)).any() else inputs


def _narrowed(inputs: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    inputs = inputs.astype(float) - offsets if offsets.any() else inputs
    return inputs.astype(np.int64 if inputs.dtype.kind in "iu" else np.float32, copy=False)
