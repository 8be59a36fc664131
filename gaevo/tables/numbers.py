"""Numbers as people write them: 1234.5, 1,234.5, 1.234,5, 1 234,5, $1,234.50, (12) and 12%."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gaevo.tables.sheet import TEXT, Sheet

SAMPLE = 500  # Cells of each column that vote on the decimal mark.
SPACES = "[ \u00a0\u202f\u2009'’]"
CURRENCY = f"{SPACES}?[$€£¥₹]{SPACES}?"


def as_numbers(sheet: Sheet, name: str, cells: pd.Series) -> np.ndarray:
    """NaN where a cell is missing, or is no number."""
    if cells.dtype != TEXT:
        return cells.to_numpy(float, na_value=np.nan) if cells.dtype.kind != "M" else np.full(len(cells), np.nan)
    spelling = sheet.spelling
    if spelling.decimal is None and not sheet.voted:
        spelling.decimal, sheet.voted = _vote(sheet), True
    if spelling.decimal:
        return _parse(cells, spelling.decimal)
    readings = {mark: _parse(cells, mark) for mark in ".,"}
    dots, commas = (np.count_nonzero(~np.isnan(values)) for values in readings.values())
    doubts = np.flatnonzero((readings["."] < readings[","]) | (readings["."] > readings[","]))
    if dots != commas or not len(doubts):
        return readings["." if dots >= commas else ","]
    if sheet.dots_are_decimal and not cells.str.contains(",", regex=False).any():
        return readings["."]
    if sheet.habit.decimal:
        return readings[sheet.habit.decimal]
    row, setting = doubts[0], f"{spelling.prefix}decimal"
    meanings = f"{readings['.'][row]:g} or {readings[','][row]:g}"
    raise sheet.complain(name, row, f"which could be {meanings}. Say which mark is decimal: {setting}=. or {setting}=,")


def _vote(sheet: Sheet) -> str | None:
    """The decimal mark that makes sense of more of the columns, if either does."""
    lead = 0
    sample = sheet.frame.iloc[:: max(1, len(sheet.frame) // SAMPLE)]
    for _, cells in sample.items():
        if cells.dtype == TEXT:
            dots, commas = (np.count_nonzero(~np.isnan(_parse(cells, mark))) for mark in ".,")
            lead += int(np.sign(dots - commas)) if 2 * max(dots, commas) > cells.count() else 0
    return None if not lead else "." if lead > 0 else ","


def _parse(cells: pd.Series, mark: str) -> np.ndarray:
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
