"""Reads CSV, TSV, Parquet, xlsx or a DataFrame, and finds the header."""

import csv
import gzip
import io
import os
import re
import warnings
import zlib
from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from statistics import mode
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pandas as pd
import pyarrow as pa
from bs4 import UnicodeDammit
from pyarrow import csv as arrow_csv

from gaevo.core.errors import GaevoError, needs_extra
from gaevo.tables.numbers import decimal_mark
from gaevo.tables.sheet import MISSING, TEXT, Sheet, Spelling, plain

OPENING_ROWS = 200  # The header is looked for among these.
OPENING_CHARACTERS = 2**21
DELIMITERS = "\t;|, "  # Of two that fit alike, the first is the less likely to be part of a cell.
QUOTED = r'"(?:[^"]++|"")*+"'
NUMBER = re.compile(r"\s*[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?\s*")


def read(source: Any, wanted: Sequence[str], spelling: Spelling) -> Sheet:
    """`wanted` are names that the header is known by."""
    if isinstance(source, pd.DataFrame):
        if (spelling.names or spelling.header is False) and [*source] == [*range(source.shape[1])]:
            source = _named("the DataFrame", source, None, wanted, spelling)
        return _tidied("the DataFrame", source, spelling, from_file=False)
    if not isinstance(source, str | os.PathLike):
        raise GaevoError(f"a table is a file or a DataFrame, and this is a {type(source).__name__}.")
    path = Path(source).expanduser()
    try:
        if path.suffix.lower() in (".parquet", ".pq"):
            with path.open("rb") as file:
                frame = pd.read_parquet(file)
            return _tidied(path.name, frame.reset_index() if any(frame.index.names) else frame, spelling)
        return (_workbook if path.suffix.lower() in (".xlsx", ".xlsm") else _delimited)(path, wanted, spelling)
    except OSError as error:
        raise GaevoError(f"cannot read {path}: {error.strerror or error}.") from None
    except (ValueError, BadZipFile, csv.Error, KeyError, EOFError, zlib.error) as error:
        raise GaevoError(f"cannot read {path}: {error}.") from None


def _delimited(path: Path, wanted: Sequence[str], spelling: Spelling) -> Sheet:
    content = gzip.decompress(path.read_bytes()) if path.suffix.lower() == ".gz" else path.read_bytes()
    text = content and UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup
    del content  # A large file would be in memory once more.
    if not text or text.isspace():
        raise GaevoError(f"{path} is empty.")
    if "\0" in text:
        raise GaevoError(f"{path} is not text. Save it as CSV, TSV, Parquet or xlsx.")
    lines = io.StringIO(text[:OPENING_CHARACTERS], newline="").readlines()[: 10 * OPENING_ROWS]
    layouts = [_layout(lines, delimiter, wanted, spelling) for delimiter in DELIMITERS]
    _, delimiter, header, width, skipped = max(layouts, key=lambda layout: layout[0])
    first, text = lines[skipped], text[len("".join(lines[:skipped])) :]
    text = _unpadded(first, delimiter) + text[len(first) :] if spelling.legacy else _unpadded(text, delimiter)
    if delimiter == ";" and first.rstrip().endswith(",") and not spelling.legacy:
        text = re.sub(r"(?m)(?<!,),++(?=\r?$)", "", text)  # A spreadsheet that split at commas has padded the lines.
    text = "\n" * skipped + text  # So that lines keep their numbers.
    cells = _cells(path, text, delimiter, width)
    may_span = '"' in text and text.count("\n", 0, -1) + 1 != skipped + len(cells)
    spanning = [str(place + 1) for place in cells if may_span and cells[place].str.contains("[\r\n]").any()]
    if spanning and not (spelling.legacy and spelling.prefix):  # A stored run must find the rows that it had.
        _require_closed_quotes(path, text, delimiter)
    del text
    sheet = _tidied(path.name, _named(path.name, cells, header, wanted, spelling), spelling, header)
    sheet.dots_are_decimal = delimiter in ", "
    if spanning:  # Two stray quotes make one sound cell of the rows between them.
        sheet.notices.append(f"Quoted cells span several lines of {path.name}, in column {', '.join(spanning)}.")
    return sheet


def _layout(lines: list[str], delimiter: str, wanted: Sequence[str], spelling: Spelling) -> tuple[Any, ...]:
    """How well this delimiter fits, itself, the header's row, the number of columns, and the lines above the table."""
    reader = csv.reader((_unpadded(line, delimiter) for line in lines), delimiter=delimiter)
    rows: dict[int, list[str]] = {}  # Each is under the number of lines above it.
    above = 0
    with suppress(csv.Error):  # With the wrong delimiter, a long line is one overlong cell.
        for row in reader:
            if any(row) and len(rows) < OPENING_ROWS:
                rows[above] = row
            above = reader.line_num
    if not rows:
        return (-1,), delimiter, 0, 1, 0
    header, hits = _find_header([*rows.values()], wanted, spelling)
    skipped, widths = [*rows][header or 0], [*map(len, rows.values())][header:]
    width = mode(widths) if header is None else widths[0]
    fitting = widths.count(width) / len(widths)
    hits = -1 if delimiter == " " and fitting < 0.6 else hits  # Those spaces are between words.
    is_aligned = delimiter == " " and bool(re.search(r'[\w.] [ \t]+[-\w."]', "".join(lines[skipped:])))
    return (hits, width > 1, fitting, is_aligned), delimiter, header, width, skipped


def _unpadded(text: str, delimiter: str) -> str:
    """Without the spaces that align columns, or that would hide a cell's opening quote from a parser."""
    if delimiter == " ":
        return re.sub(rf"(?<!\S)({QUOTED})|(?<!\S) +| ++(?!\S)", r"\1", text.replace("\t", " "))
    return re.sub(rf"(?<![^{delimiter}\r\n]) *({QUOTED})", r"\1", text) if '"' in text and ' "' in text else text


def _cells(path: Path, text: str, delimiter: str, width: int) -> pd.DataFrame:
    """Every row as text, the header too, in columns numbered from 0."""
    places, misfits = [str(place) for place in range(width)], []

    def on_misfit(row: Any) -> str:
        misfits.append(row)
        return "error" if row.text.strip(f"{delimiter} \t\x1a") else "skip"

    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(text.encode()),
            arrow_csv.ReadOptions(column_names=places, use_threads=False, block_size=2**24),
            arrow_csv.ParseOptions(delimiter=delimiter, newlines_in_values=True, invalid_row_handler=on_misfit),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(places, pa.large_string())),
        )
    except pa.ArrowInvalid:
        _require_closed_quotes(path, text, delimiter)
        if misfits and (place := re.search(rf"(?<![^\r\n])(?={re.escape(misfits[-1].text)}(?![^\r\n]))", text)):
            count = misfits[-1].actual_columns
            advice = f"A cell with {delimiter!r} in it needs quotes." if count > width else "Mend it, or take it out."
            raise _fault(path, place, f"has {count} cell(s), but the table has {width} columns. {advice}") from None
        raise
    return table.to_pandas(types_mapper=lambda _: pd.StringDtype("pyarrow")).rename(columns=int)


def _require_closed_quotes(path: Path, text: str, delimiter: str) -> None:
    """A quote that opens a cell must close where a cell ends, or at least on its own line."""
    within_cell, whole_cell = rf'(?<=[^{delimiter}\r\n])"', rf"{QUOTED}(?= *(?:[{delimiter}\r\n]|\Z))"
    if place := re.match(rf'(?:[^"]++|{within_cell}|{whole_cell}|"(?:[^"\r\n]++|"")*+")*+(?=")', text):
        raise _fault(path, place, "opens a quote that is never closed. Close it, or take it out.")


def _fault(path: Path, place: re.Match[str], words: str) -> GaevoError:
    line = len(re.findall(r"\r\n?|\n", place.string[: place.end()])) + 1
    return GaevoError(f"line {line:,} of {path} {words}")


def _workbook(path: Path, wanted: Sequence[str], spelling: Spelling) -> Sheet:
    if not find_spec("openpyxl"):
        raise needs_extra("xlsx", "xlsx")
    with warnings.catch_warnings(action="ignore"), pd.ExcelFile(path, engine="openpyxl") as book:
        headers = {}
        for name in book.sheet_names if spelling.sheet is None else [spelling.sheet]:
            opening = book.parse(name, header=None, nrows=OPENING_ROWS, dtype=object, na_filter=False)
            if len(opening):
                headers[name] = _find_header(opening.map(str).to_numpy().tolist(), wanted, spelling)
        if not headers:
            raise GaevoError(f"{path} is empty.")
        best = [name for name, (_, hits) in headers.items() if hits == max(hits for _, hits in headers.values())]
        header, hits = headers[best[0]]
        if len(best) > 1 and (hits or header is None):
            raise GaevoError(f"the sheets {', '.join(best)} of {path} all fit. Set {spelling.prefix}sheet to one.")
        cells = book.parse(best[0], header=None, dtype=object, na_filter=False)
    return _tidied(path.name, _named(path.name, cells.iloc[header:], header, wanted, spelling), spelling, header)


def _find_header(rows: list[list[str]], wanted: Sequence[str], spelling: Spelling) -> tuple[int | None, int]:
    """Which row is the header, below any title, and how many of the `wanted` names it has."""
    names = {plain(name) for name in wanted}
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    hits = [len(names & {*map(plain, row)}) for row in rows]
    usual = mode(filled)
    index = max(range(len(rows)), key=lambda row: (hits[row], filled[row] > 0.6 * usual))
    has_header = spelling.header is not False
    if spelling.header is None and spelling.names:
        has_header = 2 * len(_words(spelling.names) & _words(rows[index])) > len(rows[index])
    return (index, hits[index]) if has_header else (None, 0)


def _named(
    name: str, cells: pd.DataFrame, header: int | None, wanted: Sequence[str], spelling: Spelling
) -> pd.DataFrame:
    """The rows of `cells` under their columns' names. If there is a `header`, they begin with it."""
    names = spelling.names or [str(place + 1) for place in range(cells.shape[1])]
    if header is not None:
        row, cells = [*map(str, cells.iloc[0])], cells.iloc[1:]
        if spelling.header is None and len(cells) and _is_data(row, cells.head(OPENING_ROWS).map(str), wanted):
            raise GaevoError(
                f"{name} seems to have no header: the nearest to one is {', '.join(row)[:80]}. Set {spelling.prefix}"
                f"header=false, for columns named 1, 2, 3, ... or by {spelling.prefix}names; or true, if that is one."
            )
        if not (spelling.header and spelling.names):
            return cells.set_axis(row, axis=1)
    fitting = names if len(names) == cells.shape[1] else [column for column in names if column != spelling.optional]
    if len(fitting) != cells.shape[1]:
        raise GaevoError(f"{name} has {cells.shape[1]} columns, but {spelling.prefix}names has {len(names)}.")
    return cells.set_axis(fitting, axis=1)


def _is_data(row: list[str], below: pd.DataFrame, wanted: Sequence[str]) -> bool:
    """Whether `row` is like those `below`: numbers that do not count up as years do, or words that come again."""
    numbers = [cell for cell in row if NUMBER.fullmatch(cell)]
    steps = np.diff([int(cell) for cell in numbers if cell.strip().isdecimal()])
    counts_up = len(steps) == len(numbers) - 1 > 1 and (steps == 1).all()
    others = below[below.ne(row).any(axis=1)]  # A header may come again whole.
    names = [cell for place, cell in enumerate(row) if cell not in others.iloc[:, place].array]
    if counts_up or _words(names) & _words(wanted):
        return False
    above_numbers = _words([cell for cell, lower in zip(row, below.iloc[0]) if NUMBER.fullmatch(lower)])
    return above_numbers <= {"", *MISSING} and (not names or any(map(NUMBER.fullmatch, [*row, *wanted])))


def _words(cells: Sequence[str]) -> set[str]:
    return {plain(cell) for cell in cells if not NUMBER.fullmatch(cell)}


def _tidied(name: str, frame: pd.DataFrame, spelling: Spelling, title: int | None = 0, from_file: bool = True) -> Sheet:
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
            cells = cells.mask(empty) if (empty := cells.eq("").fillna(False)).any() else cells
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
    spelling.decimal = spelling.decimal or decimal_mark(frame)
    notices = [f"{title:,} row(s) above the header of {name} are left out."] if title else []
    return Sheet(name, frame, spelling, notices)
