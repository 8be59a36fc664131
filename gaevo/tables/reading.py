"""Reads CSV, TSV, Parquet, xlsx or a DataFrame, and finds the header."""

import csv
import io
import os
import warnings
from collections import Counter
from collections.abc import Sequence
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import pandas as pd
import pyarrow as pa
from bs4 import UnicodeDammit
from pyarrow import csv as arrow_csv

from gaevo.core.errors import GaevoError, needs_extra
from gaevo.tables.sheet import MISSING, TEXT, Sheet, Spelling, plain

OPENING_ROWS = 200  # The header is looked for among these.
OPENING_CHARACTERS = 2**21


def read(source: Any, wanted: Sequence[str], spelling: Spelling) -> Sheet:
    """`wanted` are names that the header is known by."""
    if isinstance(source, pd.DataFrame):
        return _tidied("the DataFrame", source, spelling, from_file=False)
    if not isinstance(source, str | os.PathLike):
        raise GaevoError(f"a table is a file or a DataFrame, and this is a {type(source).__name__}.")
    path, delimiter = Path(source).expanduser(), ","
    try:
        if path.suffix.lower() in (".parquet", ".pq"):
            with path.open("rb") as file:
                frame = pd.read_parquet(file)
            frame = frame.reset_index() if any(frame.index.names) else frame
        elif path.suffix.lower() in (".xlsx", ".xlsm"):
            frame = _workbook(path, wanted, spelling)
        else:
            frame, delimiter = _delimited(path, wanted)
    except OSError as error:
        raise GaevoError(f"cannot read {path}: {error.strerror or error}.") from None
    except (ValueError, BadZipFile, csv.Error, KeyError) as error:
        raise GaevoError(f"cannot read {path}: {error}.") from None
    sheet = _tidied(path.name, frame, spelling, from_file=True)
    sheet.dots_are_decimal = delimiter == ","
    return sheet


def _delimited(path: Path, wanted: Sequence[str]) -> tuple[pd.DataFrame, str]:
    content = path.read_bytes()
    text = content and UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup
    if not text or text.isspace():
        raise GaevoError(f"{path} is empty.")
    if "\0" in text:
        raise GaevoError(f"{path} is not text. Save it as CSV, TSV, Parquet or xlsx.")
    lines = io.StringIO(text[:OPENING_CHARACTERS], newline="").readlines()
    _, delimiter, names, skipped = max((_layout(lines, mark, wanted) for mark in ",;\t|"), key=lambda layout: layout[0])
    body = pa.py_buffer(text.encode())[len("".join(lines[:skipped]).encode()) :]
    if not len(body):
        return pd.DataFrame(columns=names), delimiter
    del content, text
    ragged = []

    def on_misfit(row: Any) -> str:
        if not row.text.strip(f"{delimiter} \t\x1a"):
            return "skip"
        ragged.append(row)
        return "error"

    places = [str(place) for place in range(len(names))]
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(body),
            arrow_csv.ReadOptions(column_names=places, use_threads=False, block_size=2**24),
            arrow_csv.ParseOptions(delimiter=delimiter, newlines_in_values=True, invalid_row_handler=on_misfit),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(places, pa.large_string())),
        )
    except pa.ArrowInvalid:
        if not ragged:
            raise
        raise _ragged(path, body.to_pybytes().decode(), delimiter, len(names), skipped) from None
    return table.to_pandas(types_mapper=lambda _: pd.StringDtype("pyarrow")).set_axis(names, axis=1), delimiter


def _layout(lines: list[str], delimiter: str, wanted: Sequence[str]) -> tuple[tuple[float, ...], str, list[str], int]:
    """How well this delimiter fits, itself, the header's names, and the lines down to the header's end."""
    reader, rows, ends = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != "\t"), [], []
    try:
        for row in islice(filter(any, reader), OPENING_ROWS):
            rows.append(row)
            ends.append(reader.line_num)
    except csv.Error:  # With the wrong delimiter, a long line is one overlong cell.
        pass
    if not rows:
        return (-1,), delimiter, [""], len(lines)
    header, hits = _header(rows, wanted)
    width = len(rows[header])
    fitting = sum(len(row) == width for row in rows[header:]) / len(rows[header:])
    return (hits, width > 1, fitting, width), delimiter, rows[header], ends[header]


def _header(rows: list[list[str]], wanted: Sequence[str]) -> tuple[int, int]:
    """Which row is the header, below any title, and how many of the `wanted` names it has."""
    names = {plain(name) for name in wanted}
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    hits = [len(names & {*map(plain, row)}) for row in rows]
    usual = Counter(filled).most_common(1)[0][0]
    index = max(range(len(rows)), key=lambda row: (hits[row], filled[row] > 0.6 * usual))
    return index, hits[index]


def _ragged(path: Path, body: str, delimiter: str, width: int, skipped: int) -> GaevoError:
    reader, line = csv.reader(io.StringIO(body, newline=""), delimiter=delimiter), skipped + 1
    found = "another number of"
    try:
        for row in reader:
            if len(row) != width and "".join(row).strip():
                found = str(len(row))
                break
            line = skipped + reader.line_num + 1
    except csv.Error:  # A quote that is never closed.
        pass
    return GaevoError(
        f"line {line:,} of {path} has {found} cells, but the header has {width}. "
        f"A cell with {delimiter!r} in it needs quotes around it."
    )


def _workbook(path: Path, wanted: Sequence[str], spelling: Spelling) -> pd.DataFrame:
    if not find_spec("openpyxl"):
        raise needs_extra("xlsx", "xlsx")
    with warnings.catch_warnings(action="ignore"), pd.ExcelFile(path, engine="openpyxl") as book:
        headers = {}
        for name in book.sheet_names if spelling.sheet is None else [spelling.sheet]:
            opening = book.parse(name, header=None, nrows=OPENING_ROWS, dtype=object, na_filter=False)
            if len(opening):
                headers[name] = _header(opening.map(str).to_numpy().tolist(), wanted)
        if not headers:
            raise GaevoError(f"{path} is empty.")
        best = [name for name, (_, hits) in headers.items() if hits == max(hits for _, hits in headers.values())]
        if len(best) > 1 and headers[best[0]][1]:
            raise GaevoError(
                f"the sheets {', '.join(best)} of {path} all fit. Choose one with {spelling.prefix}sheet=."
            )
        cells = book.parse(best[0], header=None, dtype=object, na_filter=False)
    header = headers[best[0]][0]
    return cells.iloc[header + 1 :].set_axis(cells.iloc[header].tolist(), axis=1)


def _tidied(name: str, frame: pd.DataFrame, spelling: Spelling, from_file: bool) -> Sheet:
    columns, spelling = {}, Spelling(**vars(spelling))
    for place, (label, cells) in enumerate(frame.set_axis(range(1, len(frame) + 1)).items(), 1):
        if isinstance(cells.dtype, pd.CategoricalDtype):
            cells = cells.astype(object)
        elif isinstance(cells.dtype, pd.PeriodDtype):
            cells = cells.dt.to_timestamp()
        elif cells.dtype.kind == "m":
            cells = cells.dt.total_seconds()
        if cells.dtype == object:  # Perhaps numbers or dates, with words where they are missing.
            typed = cells.mask(cells.astype(TEXT).str.strip().str.lower().isin({"", *MISSING})).infer_objects()
            if typed.dtype.kind in "iufM" and typed.notna().any():
                cells = typed.convert_dtypes() if typed.dtype.kind != "M" else typed
            elif any(isinstance(cell, float) and cell % 1 > 0 for cell in cells):
                spelling.decimal = "."  # They are about to be written that way.
        if cells.dtype.kind not in "biufM":
            cells = cells.astype(TEXT).str.strip()
            cells = cells.mask(cells.eq("").fillna(False))
        label = str(label).strip()
        if label in columns:
            raise GaevoError(f'{name} has two columns named "{label}". Rename one.')
        if label or cells.notna().any():
            columns[label or f"unnamed {place}"] = cells
    frame = pd.DataFrame(columns, copy=False)
    if from_file and not (filled := frame.notna().any(axis=1)).all():
        frame = frame[filled]
    if frame.empty:
        raise GaevoError(f"{name} has no rows below its header.")
    return Sheet(name, frame, spelling, dots_are_decimal=True)
