"""CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable
from itertools import chain
from typing import Any, TextIO

NUMBER = re.compile(r"[-+]?[\d.,]*(\d[eE][-+]?\d+)?")


def write_csv(file: TextIO, header: Iterable[str], rows: Iterable[Iterable[Any]]) -> None:
    csv.writer(file, lineterminator="\n").writerows(map(_inert, row) for row in chain([header], rows))


def as_csv(header: Iterable[str], rows: Iterable[Iterable[Any]]) -> str:
    write_csv(text := io.StringIO(), header, rows)
    return text.getvalue()


def _inert(cell: Any) -> Any:
    """With an apostrophe before it, text that would run as a formula stays text."""
    risky = isinstance(cell, str) and cell.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if risky and not NUMBER.fullmatch(cell) else cell
