"""Numbers as people write them: 1234.5, 1,234.5, 1.234,5, 1 234,5, $1,234.50, (12) and 12%."""

import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gaevo.tables.sheet import TEXT, Sheet, Spelling

SAMPLE = 500  # Cells of each column that vote on the decimal mark.
SPACES = "[ \u00a0\u202f\u2009'’]"
CODE = r"-?\d+(\.\d+|,\d\d?)?(e[-+]?\d+)?"
CURRENCY = f"{SPACES}?[$€£¥₹]{SPACES}?"


def as_numbers(sheet: Sheet, name: str, cells: pd.Series) -> np.ndarray:
    """NaN where a cell is missing, or is no number."""
    if cells.dtype != TEXT:
        return cells.to_numpy(float, na_value=np.nan) if cells.dtype.kind != "M" else np.full(len(cells), np.nan)
    if sheet.spelling.decimal:
        return _parse(cells, sheet.spelling.decimal)
    readings = {mark: _parse(cells, mark) for mark in ".,"}
    dots, commas = (np.count_nonzero(~np.isnan(values)) for values in readings.values())
    doubts = np.flatnonzero((readings["."] < readings[","]) | (readings["."] > readings[","]))
    if dots != commas or not len(doubts):
        return readings["." if dots >= commas else ","]
    if sheet.habit.decimal:
        return readings[sheet.habit.decimal]
    if sheet.dots_are_decimal and not cells.str.contains(",", regex=False).any():
        return readings["."]
    row, setting = doubts[0], f"{sheet.spelling.prefix}decimal"
    meanings = f"{readings['.'][row]:g} or {readings[','][row]:g}"
    raise sheet.complain(
        name, int(row), f"which could be {meanings}. Say which mark is decimal: {setting}=. or {setting}=,"
    )


def coded(cells: Any, spelling: Spelling) -> np.ndarray:
    """Which of these cells, a Series or an array, are a number that stands for no value, however it is written."""
    codes = [float(word.replace(",", ".")) for word in spelling.missing if re.fullmatch(CODE, word)]
    if codes and cells.dtype.kind in "iuf":
        return np.isin(np.asarray(cells, float), np.array(codes, np.float32) if cells.dtype == np.float32 else codes)
    if codes and cells.dtype == TEXT and not spelling.legacy:
        return np.logical_or.reduce([np.isin(_parse(cells, mark), codes) for mark in spelling.decimal or ".,"])
    return np.zeros(cells.shape, bool)


def decimal_mark(frame: pd.DataFrame) -> str | None:
    """The decimal mark that makes sense of more of the columns, if either does."""
    lead = 0
    for _, cells in frame.iloc[:: max(1, len(frame) // SAMPLE)].items():
        if cells.dtype == TEXT:
            dots, commas = (np.count_nonzero(~np.isnan(_parse(cells, mark))) for mark in ".,")
            lead += int(np.sign(dots - commas)) if 2 * max(dots, commas) > cells.count() else 0
    return None if not lead else "." if lead > 0 else ","


def _parse(cells: pd.Series, mark: str) -> np.ndarray:
    if len(cells) > 4 * SAMPLE and cells.head(4 * SAMPLE).nunique() < 2 * SAMPLE:  # Each is parsed once.
        places, distinct = cells.factorize()
        return np.append(_parse(pd.Series(distinct), mark), np.nan)[places]
    text, other = pa.array(cells), "," if mark == "." else "."
    if mark == "." or not pc.any(pc.match_substring(text, ".")).as_py():
        try:  # Most columns are this simple, and a regular expression takes ten times as long.
            return _floats(text if mark == "." else pc.replace_substring(text, ",", "."))
        except pa.ArrowInvalid:
            pass
    text = pc.replace_substring_regex(pc.replace_substring_regex(text, CURRENCY, ""), r"^\((.*)\)$|^[−–](.*)", r"-\1\2")
    gap = f"([{other}]|{SPACES})"
    whole = rf"(\d+|[1-9]\d{{0,2}}({gap}\d{{3}})+|[1-9]\d?({gap}\d\d)+{gap}\d{{3}})"  # The last is Indian grouping.
    fits = pc.match_substring_regex(text, rf"^[-+]?({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?({SPACES}?%)?$")
    digits = pc.replace_substring(pc.replace_substring_regex(text, f"{gap}|%", ""), mark, ".")
    return _floats(pc.if_else(fits, digits, None)) / np.where(_floats(pc.ends_with(text, "%")) == 1, 100, 1)


def _floats(values: pa.Array) -> np.ndarray:
    return np.array(pc.cast(values, pa.float64()).to_numpy(zero_copy_only=False))
