"""What kind each column is, and the features that it becomes.

A column's description is JSON: its `name`, its `kind`, its `features`' names, a category's `categories`, and
`flag`, which is whether a last feature is 1 where the cell is missing.
"""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch

from gaevo.core.devices import require_memory
from gaevo.core.errors import GaevoError
from gaevo.tables.dates import as_days
from gaevo.tables.numbers import as_numbers
from gaevo.tables.sheet import TEXT, Sheet

Description = dict[str, Any]
Values = Any  # An array of floats with NaN for what is missing; for a category, a Series of text.

YES_NO = dict.fromkeys(["yes", "y", "true", "t"], 1.0) | dict.fromkeys(["no", "n", "false", "f"], 0.0)
DATE_PARTS = ("days", "month", "weekday", "hour")
MOST_CATEGORIES = 100
FEW = 10  # Distinct values. More of them, mostly numbers, are not taken for categories.
IDENTIFYING = re.compile(r"(?i:(^|[\W_])(id|uuid|guid)$|^(index|row|rownames|no\.?|#)$|^unnamed\b)|[a-z]I[Dd]$")
NOUNS = {"number": "a number", "date": "a date", "yes_no": "yes or no"}


def infer(sheet: Sheet, name: str) -> tuple[str, Values]:
    """The column's kind, and its values as that kind."""
    cells = sheet.cells(name)
    present = cells.dropna()
    sample = present.iloc[:: max(1, len(present) // 1000)]
    if cells.dtype.kind == "b" or (cells.dtype == TEXT and _all_yes_or_no(sample) and _all_yes_or_no(present)):
        return "yes_no", values_as("yes_no", sheet, name, cells)
    for kind, reader in (("number", as_numbers), ("date", as_days)):
        # The sample spares a column of words, but cannot decide anything else.
        if cells.dtype == TEXT and 2 * sample.str.contains(r"\d").sum() < len(sample):
            break
        values = reader(sheet, name, cells)
        fitting = np.count_nonzero(~np.isnan(values))
        odd = cells[np.isnan(values)].nunique() if 2 * fitting > len(present) else 0
        if odd > max(2 * FEW, len(present) / 10) and 2 * present.nunique() > len(present):
            break  # Codes, of which some happen to be all digits.
        if fitting == len(present) or (2 * fitting > len(present) and present.nunique() > FEW):
            return kind, _without_strays(kind, sheet, name, cells, values, may_be_other=True)
        if 2 * fitting > len(present):
            sheet.notices.append(f'Not every cell of "{name}" is {NOUNS[kind]}, so its few values are categories.')
    return "category", as_text(cells)


def values_as(kind: str, sheet: Sheet, name: str, cells: pd.Series | None = None) -> Values:
    cells = sheet.cells(name) if cells is None else cells
    if kind == "category":
        return as_text(cells)
    if kind == "yes_no":
        words = as_text(cells).str.lower().map(YES_NO | {"1": 1.0, "0": 0.0, "1.0": 1.0, "0.0": 0.0})
        values = words.to_numpy(float, na_value=np.nan)
    else:
        values = (as_days if kind == "date" else as_numbers)(sheet, name, cells)
    return _without_strays(kind, sheet, name, cells, values, may_be_other=False)


def as_text(cells: pd.Series) -> pd.Series:
    text = cells.astype(TEXT)
    return text.str.removesuffix(".0") if cells.dtype.kind == "f" else text


def identifies(name: str, kind: str, values: Values, is_first: bool) -> bool:
    """Whether the column names its rows, and so could only be learnt by heart."""
    if kind == "category":
        distinct = values.nunique()
        return distinct > 2 * FEW and (2 * distinct > values.count() or bool(IDENTIFYING.search(name)))
    if kind != "number" or not (is_first or IDENTIFYING.search(name)) or (values % 1 > 0).any():
        return False
    if IDENTIFYING.search(name):
        return len(pd.unique(values)) > min(2 * FEW, len(values) - 1)
    return len(values) > 2 * FEW and values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def require_resolution(name: str, values: np.ndarray) -> None:
    if 0 < (spread := np.nanstd(values)) < 100 * np.spacing(np.float32(size := np.nanmax(np.abs(values)))):
        raise GaevoError(
            f'column "{name}" varies by about {spread:.3g} at a size of {size:.3g}, and float32 is too coarse '
            "for that. Subtract a constant from it, or leave it out."
        )


def describe(name: str, kind: str, training: Values, verbatim: bool) -> Description:
    """Everything here is learnt from the `training` rows alone."""
    if kind == "category":
        counts = training.value_counts(sort=False).sort_index().sort_values(ascending=False, kind="stable")
        commonest: dict[str, str] = {}  # "oslo" is one more way to write "Oslo".
        for text in counts.index:
            commonest.setdefault(text if verbatim else loosely(text), text)
        categories = sorted([*commonest.values()][:MOST_CATEGORIES], key=lambda text: (loosely(text), text))
        names = [f"{name}={category}" for category in categories]
        return {"name": name, "kind": kind, "categories": categories, "verbatim": verbatim, "features": names}
    if kind == "number" and np.nanmin(training) < np.nanmax(training):
        require_resolution(name, training)
    flag = bool(np.isnan(training).any())
    features = [f"{name}:{part}" for part in DATE_PARTS] if kind == "date" else [name]
    return {"name": name, "kind": kind, "flag": flag, "features": features + [f"{name}:missing"] * flag}


def features(column: Description, values: Values) -> list[np.ndarray]:
    if column["kind"] == "category":
        codes = match(values, column["categories"])
        return [codes == code for code in range(len(column["categories"]))]
    parts = [values]
    if column["kind"] == "date":
        days = np.floor(values)
        months = np.nan_to_num(days).astype("datetime64[D]").astype("datetime64[M]").astype(int) % 12 + 1
        parts += [months + 0 * days, (days + 3) % 7, np.round((values - days) * 24, 3)]
    return [*parts, np.isnan(values)] if column["flag"] else parts


def match(text: pd.Series, known: Sequence[str]) -> np.ndarray:
    """Each cell's place among `known`, or -1. Failing an exact match, case and the form of a number do not count."""
    exact = {word: place for place, word in enumerate(known)}
    loose = {loosely(word): place for word, place in reversed(exact.items())}
    codes, distinct = text.factorize()
    return np.array([*(exact.get(word, loose.get(loosely(word), -1)) for word in distinct), -1])[codes]


def encode(sheet: Sheet, columns: Sequence[Description]) -> np.ndarray:
    """The features `[rows, features]` of new rows."""
    sheet.verbatim |= {column["name"] for column in columns if column.get("verbatim")}
    values = [values_as(column["kind"], sheet, column["name"]) for column in columns]
    for column, cells in zip(columns, values):
        if column["kind"] == "category":
            unseen = cells[match(cells, column["categories"]) < 0].dropna()
            if len(unseen):
                examples = ", ".join(map(repr, unseen.unique()[:3]))
                sheet.notices.append(
                    f'{len(unseen):,} row(s) have a "{column["name"]}" that the network has not learnt, such as '
                    f"{examples}. It is treated as missing."
                )
    return stack(columns, values)


def stack(columns: Sequence[Description], values: Sequence[Values]) -> np.ndarray:
    width = sum(len(column["features"]) for column in columns)
    require_memory(
        3 * width * len(values[0]), torch.device("cpu"), f"a table of {width:,} features", "Use problem.ignore."
    )
    matrix = np.empty((width, len(values[0])), np.float32)
    for place, feature in enumerate(feature for pair in zip(columns, values) for feature in features(*pair)):
        matrix[place] = feature
    return torch.from_numpy(matrix).T.contiguous().numpy()


def extra_columns(sheet: Sheet, names: Sequence[str]) -> list[np.ndarray]:
    columns = [values_as("number", sheet, name).astype(np.float32) for name in names]
    for name, values in zip(names, columns):
        if np.isnan(values).any():
            raise sheet.complain(name, int(np.isnan(values).argmax()), "but a metric needs a number in every row.")
    return columns


def _all_yes_or_no(cells: pd.Series) -> bool:
    words = {*cells.str.lower().unique()}
    return bool(words) and any(words <= {*pair} for pair in [("yes", "no", "y", "n", "true", "false"), "tf"])


def loosely(word: str) -> str:
    return re.sub(r"^0*(\d+)([.,]0*)?$", r"\1", " ".join(unicodedata.normalize("NFKC", word).casefold().split()))


def _without_strays(
    kind: str, sheet: Sheet, name: str, cells: pd.Series, values: np.ndarray, may_be_other: bool
) -> np.ndarray:
    strays = np.flatnonzero(~(np.abs(values) < np.finfo(np.float32).max) & cells.notna().to_numpy())
    if len(strays):
        others = f", nor are {len(strays) - 1:,} other cells" if len(strays) > 1 else ""
        ways = " If the column is not of that kind, name it in problem.categorical or problem.ignore." * may_be_other
        advice = f"Mend it, or list it in {sheet.spelling.prefix}missing=[...] if it stands for no value.{ways}"
        raise sheet.complain(name, strays[0], f"which is not {NOUNS[kind]}{others}. {advice}")
    return values
