"""The column to predict.

Its description is JSON: its `name`, its `kind`, and for classification the `labels` as the user spelt them. Where
those are numbers or yes and no, `values` has what each one means.
"""

import numpy as np
import pandas as pd

from gaevo.core.errors import GaevoError
from gaevo.tables.columns import Description, as_text, infer, loosely, match, require_resolution, values_as
from gaevo.tables.sheet import Sheet

MOST_NUMBERED_CLASSES = 20  # More distinct whole numbers than this are taken for a quantity.
MOST_CLASSES = 1000
LABEL_WORDS = frozenset({"none"})  # Among other words this is a class, as in "none, mild, severe".


def drop_unlabelled(sheet: Sheet, name: str) -> None:
    cells = sheet.cells(name)
    if name in sheet.verbatim or infer(sheet, name)[0] == "category":
        cells = sheet.cells(name, LABEL_WORDS)
    if dropped := int(cells.isna().sum()):
        words = ", ".join(map(repr, as_text(sheet[name][cells.isna()].dropna()).unique()[:3]))
        hint = f" If {words} is a class, name the column in problem.categorical." if words else ""
        sheet.notices.append(f'{dropped:,} row(s) of {sheet.name} have no "{name}", and are left out.{hint}')
        sheet.frame = sheet.frame[cells.notna()]
    if sheet.frame.empty:
        raise GaevoError(f'no row of {sheet.name} has a value in column "{name}".')


def describe_target(sheet: Sheet, name: str, task: str | None) -> Description:
    kind, values = ("category", np.empty(0)) if name in sheet.verbatim else infer(sheet, name)
    if kind == "date" or (task == "regression" and kind == "category"):
        raise GaevoError(f'column "{name}" holds {"dates" if kind == "date" else "words"}, so it cannot be regressed.')
    if kind == "category":
        labels = sorted(as_text(sheet.cells(name, LABEL_WORDS)).unique(), key=lambda text: (text.casefold(), text))
        target = {"name": name, "kind": kind, "labels": labels, "verbatim": name in sheet.verbatim}
        if len({*map(loosely, labels)}) < len(labels):
            sheet.notices.append(f'Some labels in "{name}" differ only in case or spacing. Each is a class of its own.')
    else:
        distinct, first = np.unique(values, return_index=True)
        if task == "regression" or (task is None and not looks_like_classes(distinct, len(values))):
            require_resolution(name, distinct)
            target = {"name": name, "kind": kind, "labels": None}
        else:
            target = {
                "name": name,
                "kind": kind,
                "labels": sheet[name].iloc[first].tolist(),
                "values": distinct.tolist(),
            }
        labels = sheet[name].iloc[first[: MOST_CLASSES + 1]].tolist()
    if len(labels) == 1:
        raise GaevoError(
            f'every row has "{labels[0]}" in column "{name}": with a single class there is nothing to learn.'
        )
    if target["labels"] and len(labels) > MOST_CLASSES:
        raise GaevoError(f'column "{name}" has more than {MOST_CLASSES:,} classes. Is it the right target?')
    return target


def looks_like_classes(distinct: np.ndarray, rows: int) -> bool:
    return len(distinct) <= 2 or (len(distinct) <= min(MOST_NUMBERED_CLASSES, rows / 2) and not (distinct % 1).any())


def encode_target(sheet: Sheet, target: Description) -> np.ndarray:
    """Class numbers, or float32 values."""
    name = target["name"]
    if target["kind"] == "category":
        codes = match(as_text(sheet.cells(name, LABEL_WORDS)), target["labels"])
    elif target["labels"] is None:
        return values_as(target["kind"], sheet, name).astype(np.float32)
    else:
        codes = pd.Index(target["values"]).get_indexer(values_as(target["kind"], sheet, name))
    if (codes < 0).any():
        known = ", ".join(map(str, target["labels"][:20]))
        raise sheet.complain(
            name, int(codes.argmin()), f"which is not among the classes of the training table: {known}."
        )
    return codes.astype(np.int64)
