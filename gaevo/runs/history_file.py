"""history.csv on disk. After the `COLUMNS` come `env_steps`, or those of any constraints and the user's metrics."""

import math
from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gaevo.core.columns import COLUMNS
from gaevo.core.errors import GaevoError
from gaevo.runs.folder import replacing, writing

if TYPE_CHECKING:  # A report reads histories without PyTorch.
    import torch

Columns = dict[str, np.ndarray]

COUNTS = ("generation", "evaluations", "non_finite")


def append_history(path: Path, columns: Columns, dtype: "torch.dtype") -> None:
    """`dtype` is that of the genes. A column that is new to the file has no figures in its earlier rows."""
    with writing(path), path.open("rb") as file:
        names = file.readline().decode().rstrip("\n").split(",")
    if columns.keys() <= {*names}:
        with writing(path), path.open("ab") as file:
            file.write(_rows(joined_history([dict.fromkeys(names, np.empty(0)), columns]), dtype))
        return
    earlier = read_history(path, int(columns["generation"][0]) - 1)
    with replacing(path) as draft:
        draft.write_bytes(_whole(joined_history([earlier, columns]), dtype))


def joined_history(parts: list[Columns]) -> Columns:
    """The rows of one part after another's, with NaN where a part lacks a column."""
    names = dict.fromkeys([*COLUMNS, *(name for part in parts for name in part)])
    pieces = {name: [x.get(name, np.full(len(x["generation"]), math.nan)) for x in parts] for name in names}
    return {name: np.concatenate([[], *some]).astype(_kind(name)) for name, some in pieces.items()}


def read_history(path: Path, generations: int) -> Columns:
    """The columns of its first rows, which must be those of that many `generations`."""
    advice = "Restore the file, or delete it to resume without the earlier rows."
    try:
        with path.open(encoding="utf-8-sig") as file:
            header, rows = file.readline(), [row for row in islice(file, generations) if row.endswith("\n")]
        names = header.removesuffix("\n").split(",")
        if tuple(names[: len(COLUMNS)]) != COLUMNS or not all(names):
            raise ValueError("its first line is not gaevo's")
        kinds = [(name, _kind(name)) for name in names]
        table = np.loadtxt(rows, dtype=kinds, delimiter=",", ndmin=1) if rows else np.empty(0, kinds)
    except OSError as error:
        raise GaevoError(f"cannot read {path}: {error.strerror}.") from None
    except ValueError as error:
        raise GaevoError(
            f"{path} has been changed, perhaps by saving it in another program: {error}. {advice}"
        ) from None
    if not np.array_equal(table["generation"], np.arange(1, generations + 1)):
        raise GaevoError(
            f"{path} has been cut or sorted: it should have generations 1 to {generations:,} in order. {advice}"
        )
    return {name: table[name] for name in names}


def rewind_history(path: Path, generations: int, dtype: "torch.dtype") -> str | None:
    """Leave exactly the rows of that many `generations`, as gaevo writes them. Gives a notice, if one is due."""
    if not path.exists():
        blank = {name: np.full(generations, 0 if name in COUNTS else math.nan) for name in COLUMNS}
        with replacing(path) as draft:
            draft.write_bytes(_whole(blank | {"generation": np.arange(1, generations + 1)}, dtype))
        return f"{path.name} was missing, so its first {generations:,} rows have no figures." if generations else None
    content = _whole(read_history(path, generations) if generations else joined_history([]), dtype)
    with writing(path), path.open("r+b") as file:
        if file.read(len(content)) == content:
            file.truncate()
            return None
    with replacing(path) as draft:
        draft.write_bytes(content)
    return (
        f"{path.name} had been saved by another program, which may have rounded its figures." if generations else None
    )


def _kind(name: str) -> type:
    return int if name in COUNTS else float


def _whole(columns: Columns, dtype: "torch.dtype") -> bytes:
    return f"{','.join(columns)}\n".encode() + _rows(columns, dtype)


def _rows(columns: Mapping[str, np.ndarray], dtype: "torch.dtype") -> bytes:
    figure = "%r" if dtype.itemsize == 8 else "%.9g"
    forms = dict.fromkeys(COUNTS, "%d") | {"seconds": "%.6f", "env_steps": "%.17g"}
    row = ",".join(forms.get(name, figure) for name in columns)
    table = np.column_stack([*columns.values()])
    return (f"{row}\n" * len(table) % tuple(table.ravel().tolist())).encode()
