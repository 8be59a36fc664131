"""Dates as people write them: 2024-03-31, 31/03/2024, 3/31/24, 31.03.2024, 31 Mar 2024, each perhaps with a time."""

import numpy as np
import pandas as pd

from gaevo.tables.sheet import TEXT, Sheet

YEAR_FIRST = r"^(\d{4})[-/.](\d\d?)[-/.](\d\d?)($|[ T].*)"
YEAR_LAST = r"^(\d\d?)([-/.])(\d\d?)[-/.](\d{4}|\d\d)($|,? .*)"
MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
NAMED = rf"(?i)^(?:[a-z]+,? )?(?:\d\d?(?:st|nd|rd|th|\.)?[- /]?{MONTH}|{MONTH}\.?[- /]\d\d?(?:st|nd|rd|th)?\b)\W*\d\d"
FIRST_SHORT_YEAR = 69  # As in POSIX: 69 is 1969, and 68 is 2068.


def as_days(sheet: Sheet, name: str, cells: pd.Series) -> np.ndarray:
    """Days since 1970 began; NaN where a cell is missing, or is no date. A time with a zone is taken to UTC."""
    if cells.dtype != TEXT:
        return _days(pd.to_datetime(cells, utc=True)) if cells.dtype.kind == "M" else np.full(len(cells), np.nan)
    codes, distinct = cells.factorize()
    text = pd.Series(distinct, dtype=TEXT)
    known = text.where(text.str.match(YEAR_FIRST) | text.str.match(NAMED))
    parts = text[text.str.match(YEAR_LAST)].str.extract(YEAR_LAST)
    if len(parts):
        first, second, year = (parts[place].astype(int) for place in (0, 2, 3))
        day, month = (first, second) if _day_first(sheet, name, codes, first, second, parts[1]) else (second, first)
        year = year.where(year > 99, year + np.where(year < FIRST_SHORT_YEAR, 2000, 1900))
        rewritten = year.astype(TEXT) + "-" + month.astype(TEXT) + "-" + day.astype(TEXT) + parts[4].fillna("")
        known[parts.index] = rewritten.where(month <= 12)
    days = _days(pd.to_datetime(known, format="ISO8601", utc=True, errors="coerce"))
    left = np.isnan(days) & known.notna().to_numpy()  # One by one, which is far slower.
    days[left] = _days(pd.to_datetime(known[left], format="mixed", utc=True, errors="coerce"))
    return np.append(days, np.nan)[codes]


def _day_first(
    sheet: Sheet, name: str, codes: np.ndarray, first: pd.Series, second: pd.Series, marks: pd.Series
) -> bool:
    spelling = sheet.spelling
    if spelling.day_first is not None:
        return spelling.day_first
    if (first > 12).any() or (second > 12).any():
        sheet.habit.day_first = bool((first > 12).sum() >= (second > 12).sum())
    elif (first == second).all() or (marks == ".").all():  # Nobody who writes dots puts the month first.
        return True
    if sheet.habit.day_first is None:
        row, setting = int(np.argmax(codes == (first != second).idxmax())), f"{spelling.prefix}day_first"
        raise sheet.complain(name, row, f"and no date shows which part is the day. Set {setting} to true or false.")
    return sheet.habit.day_first


def _days(moments: pd.Series) -> np.ndarray:
    return (moments.dt.tz_localize(None).to_numpy("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D")
