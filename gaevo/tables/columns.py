"""What kind each column is, and the features that it becomes.

A column's description is JSON: its `name`, its `kind`, its `features`' names, and `flag`, which is whether a last
feature is 1 where the cell is missing. A number may have an `offset` to subtract. A category has `categories`,
`levels`, and `bare`, which is whether outer punctuation is ignored.
"""

import re
import unicodedata
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch

from gaevo.core.devices import require_memory
from gaevo.tables.dates import as_days
from gaevo.tables.numbers import as_numbers, coded
from gaevo.tables.sheet import ERRORS, MISSING, TEXT, Sheet

Description = dict[str, Any]
Values = Any  # An array of floats with NaN for what is missing; for a category, a Series of text.

YES_NO = dict.fromkeys(["yes", "y", "true", "t"], 1.0) | dict.fromkeys(["no", "n", "false", "f"], 0.0)
DATE_PARTS = ("days", "month", "weekday", "hour")
COMMONEST, MOST_CATEGORIES = 100, 1000  # The least and the most categories of a column that have room for a feature.
MOST_CELLS = 2**24  # In the features of one column's training rows, where there are more than the least.
ROWS_FOR_FEATURE, ROWS_FOR_LEVEL = 3, 20  # What a category past the commonest needs in training.
ROWS_FOR_CODE = 5
FEW = 10  # Distinct values. More of them, mostly numbers, are not taken for categories.
IDENTIFYING = re.compile(r"(?i:(^|[\W_])(id|uuid|guid)$|^(index|row|rownames|no\.?|#)$|^unnamed\b)|[a-z]I[Dd]$")
NUMBERING = re.compile(r"ID$|(?i:^([a-z]id|order|record|case|obs)$|(\b|_)(serial|key|code|number|num|no|nr)\.?$)")
NOUNS = {"number": "a number", "date": "a date", "yes_no": "yes or no"}


def cells_of(sheet: Sheet, name: str, words: frozenset[str] = frozenset()) -> pd.Series:
    """The column, with null for every spelling of "missing" but these `words`."""
    cells, spellings = sheet[name], {word.lower() for word in sheet.spelling.missing}
    if name not in sheet.verbatim:
        spellings |= (MISSING if sheet.spelling.legacy else MISSING | ERRORS) - words
    if cells.dtype == TEXT and (absent := cells.str.lower().isin(spellings)).any():
        cells = cells.mask(absent)
    return cells.mask(absent) if (absent := coded(cells, sheet.spelling)).any() else cells


def infer(sheet: Sheet, name: str, may_be_code: bool = False) -> tuple[str, Values]:
    """The column's kind, and its values as that kind."""
    cells = cells_of(sheet, name)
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
        is_padded = may_be_code and _has_leading_zeros(sample) and not (values % 1 > 0).any()
        if is_padded and len(present) >= ROWS_FOR_CODE * present.nunique():
            break  # With fewer rows each they teach more as numbers, as times of day do.
        if fitting == len(present) or (2 * fitting > len(present) and present.nunique() > FEW):
            return kind, _without_strays(kind, sheet, name, cells, values, may_be_other=True)
        if 2 * fitting > len(present):
            sheet.notices.append(f'Not every cell of "{name}" is {NOUNS[kind]}, so its few values are categories.')
    return "category", as_text(cells)


def values_as(kind: str, sheet: Sheet, name: str, cells: pd.Series | None = None) -> Values:
    cells = cells_of(sheet, name) if cells is None else cells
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


def identifies(name: str, kind: str, values: Values, is_first: bool, legacy: bool) -> bool:
    """Whether the column names its rows, and so could only be learnt by heart."""
    if kind == "category":
        distinct = values.nunique()
        return distinct > 2 * FEW and (2 * distinct > values.count() or bool(IDENTIFYING.search(name)))
    is_numbering = NUMBERING.search(name) and not legacy
    if kind != "number" or not (is_first or is_numbering or IDENTIFYING.search(name)) or (values % 1 > 0).any():
        return False
    if IDENTIFYING.search(name):
        return len(pd.unique(values)) > min(2 * FEW, len(values) - 1)
    if is_numbering and len(pd.unique(values)) > max(2 * FEW, 0.95 * len(values)):
        return True
    return is_first and len(values) > 2 * FEW and values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def offset_for(values: np.ndarray) -> np.ndarray:
    """What to subtract from each column of `[rows, ...]`: 0, unless float32 is too coarse for its spread."""
    with warnings.catch_warnings(action="ignore"):  # A column may be all NaN.
        low, high, spread = np.nanmin(values, 0), np.nanmax(values, 0), np.nanstd(values, 0, float)
    size = np.float32(np.maximum(np.abs(low), np.abs(high)))
    return np.where((low < high) & (spread < 100 * np.spacing(size)), low / 2 + high / 2, 0)


def describe(sheet: Sheet, name: str, kind: str, training: Values, targets: np.ndarray) -> Description:
    """Everything here is learnt from the `training` rows and their `targets` alone."""
    if kind == "category":
        return _describe_categories(sheet, name, training, targets)
    flag = bool(np.isnan(training).any())
    features = [f"{name}:{part}" for part in DATE_PARTS] if kind == "date" else [name]
    column = {"name": name, "kind": kind, "flag": flag, "features": features + [f"{name}:missing"] * flag}
    return column | {"offset": float(offset)} if kind == "number" and (offset := offset_for(training)) else column


def _describe_categories(sheet: Sheet, name: str, training: pd.Series, targets: np.ndarray) -> Description:
    """Common categories get a feature each. Those that there is no room for share one, which is their mean target."""
    verbatim, legacy = name in sheet.verbatim, sheet.spelling.legacy
    totals = pd.Series(targets, training.index, float).groupby(training.rename("text")).agg(["size", "sum"])
    totals = totals.sort_values("size", ascending=False, kind="stable").reset_index()
    forms = totals["text"] if verbatim else totals["text"].map(loosely if legacy else bare)  # "oslo" is "Oslo".
    if merged := ", ".join(map(repr, totals["text"][forms.duplicated()][:5])):
        sheet.notices.append(f'In "{name}", {merged} count as commoner spellings. problem.categorical parts them.')
    totals = totals.groupby(forms, sort=False).agg({"text": "first", "size": "sum", "sum": "sum"}).set_index("text")
    rest = totals.head(0) if legacy else totals[COMMONEST:]
    spare = max(0, min(MOST_CATEGORIES, MOST_CELLS // len(training)) - COMMONEST)
    more = rest[rest["size"] >= ROWS_FOR_FEATURE][:spare].index
    categories = sorted([*totals.index[:COMMONEST], *more], key=lambda text: (loosely(text), text))
    shared = rest[rest["size"] >= ROWS_FOR_LEVEL].drop(more, errors="ignore")
    if rare := len(totals) - len(categories) - len(shared):
        sheet.notices.append(f'{rare:,} categories of "{name}" have too few rows to learn, and are treated as missing.')
    names = [f"{name}={category}" for category in categories] + [f"{name}:level"] * bool(len(shared))
    column = {"name": name, "kind": "category", "categories": categories, "verbatim": verbatim, "features": names}
    return column | {"bare": not legacy, "levels": (shared["sum"] / shared["size"]).to_dict()}


def _places(column: Description, text: pd.Series) -> np.ndarray:
    return match(text, [*column["categories"], *column.get("levels", ())], bare if column.get("bare") else loosely)


def features(column: Description, values: Values) -> list[np.ndarray]:
    if column["kind"] == "category":
        count, levels, codes = len(column["categories"]), column.get("levels"), _places(column, values)
        level = [np.array([*[np.nan] * count, *levels.values(), np.nan])[codes]] if levels else []
        return [codes == code for code in range(count)] + level
    parts = [values - column.get("offset", 0)]
    if column["kind"] == "date":
        days = np.floor(values)
        months = np.nan_to_num(days).astype("datetime64[D]").astype("datetime64[M]").astype(int) % 12 + 1
        parts += [months + 0 * days, (days + 3) % 7, np.round((values - days) * 24, 3)]
    return [*parts, np.isnan(values)] if column["flag"] else parts


def loosely(word: str) -> str:
    return re.sub(r"^0*(\d+)([.,]0*)?$", r"\1", " ".join(unicodedata.normalize("NFKC", word).casefold().split()))


def bare(word: str) -> str:
    """Without outer punctuation too, but with the signs that tell A+ from A-, or [0,5) from (0,5]."""
    if re.search(r"\d", word):
        return loosely(word)
    return loosely(word).lstrip(" ¡¿'\"‘“„«([").rstrip(" .,;:!?。'\"’”“»)]") or word


def match(text: pd.Series, known: Sequence[str], form: Callable[[str], str]) -> np.ndarray:
    """Each cell's place among `known`, or -1. Failing an exact match, one of the same `form` will do."""
    exact = {word: place for place, word in enumerate(known)}
    loose = {form(word): place for word, place in reversed(exact.items())}
    codes, distinct = text.factorize()
    return np.array([*(exact[word] if word in exact else loose.get(form(word), -1) for word in distinct), -1])[codes]


def encode(sheet: Sheet, columns: Sequence[Description]) -> np.ndarray:
    """The features `[rows, features]` of new rows."""
    sheet.verbatim |= {column["name"] for column in columns if column.get("verbatim")}
    values = [values_as(column["kind"], sheet, column["name"]) for column in columns]
    for column, cells in zip(columns, values):
        if column["kind"] == "category" and len(unseen := cells[_places(column, cells) < 0].dropna()):
            examples = ", ".join(map(repr, unseen.unique()[:3]))
            sheet.notices.append(
                f'{len(unseen):,} row(s) have a "{column["name"]}" that the network has not learnt, such as '
                f"{examples}. It is treated as missing."
            )
    return stack(columns, values)


def stack(columns: Sequence[Description], values: Sequence[Values]) -> np.ndarray:
    rows, width = len(values[0]), sum(len(column["features"]) for column in columns)
    require_memory(3 * width * rows, torch.device("cpu"), f"a table of {width:,} features", "Use problem.ignore.")
    matrix = np.empty((width, rows), np.float32)
    for place, feature in enumerate(feature for pair in zip(columns, values) for feature in features(*pair)):
        matrix[place] = feature
    return torch.from_numpy(matrix).T.contiguous().numpy()


def extra_columns(sheet: Sheet, names: Sequence[str]) -> list[np.ndarray]:
    columns = [values_as("number", sheet, name).astype(np.float32) for name in names]
    for name, values in zip(names, columns):
        if np.isnan(values).any():
            raise sheet.complain(name, int(np.isnan(values).argmax()), "but a metric needs a number in every row.")
    return columns


def _has_leading_zeros(cells: pd.Series) -> bool:
    """Whether they are codes such as 02134. One stray 007 among amounts does not make them so."""
    padded = cells.dtype == TEXT and cells.str.fullmatch(r"0\d+").sum()
    return bool(padded and (20 * padded > len(cells) or cells.str.len().nunique() == 1))


def _all_yes_or_no(cells: pd.Series) -> bool:
    words = {*cells.str.lower().unique()}
    return bool(words) and any(words <= {*pair} for pair in [("yes", "no", "y", "n", "true", "false"), "tf"])


def _without_strays(
    kind: str, sheet: Sheet, name: str, cells: pd.Series, values: np.ndarray, may_be_other: bool
) -> np.ndarray:
    strays = np.flatnonzero(~(np.abs(values) < np.finfo(np.float32).max) & cells.notna().to_numpy())
    if len(strays):
        others = f", nor are {len(strays) - 1:,} other cells" if len(strays) > 1 else ""
        ways = " If the column is not of that kind, name it in problem.categorical or problem.ignore." * may_be_other
        advice = f"Mend it, or list it in {sheet.spelling.prefix}missing=[...] if it stands for no value.{ways}"
        raise sheet.complain(name, int(strays[0]), f"which is not {NOUNS[kind]}{others}. {advice}")
    return values
