"""A table's cells, found by their column's name."""

import re
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import pandas as pd

from gaevo.core.errors import GaevoError, unknown
from gaevo.settings.check import checked_value
from gaevo.settings.kinds import Column, Words

TEXT = "string[pyarrow]"
MISSING = {"na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "nat", "null", "none", "missing", r"\n", *"?.-–—", "--"}
ERRORS = {"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!", "#error!"}  # A formula's.


@dataclass
class Spelling:
    """How a file writes things. `None` leaves it to the evidence in the file."""

    decimal: str | None = None
    day_first: bool | None = None
    missing: list[str] = field(default_factory=list)
    sheet: str | None = None
    header: bool | None = None
    names: list[str] = field(default_factory=list)
    optional: str | None = None
    """The one of `names` that a file may lack."""

    legacy: bool = False
    """Whether to read by the rules that runs were stored with before this setting came."""

    prefix: str = ""
    """What the names of these settings start with, for messages."""

    @classmethod
    def checked(cls, given: dict[str, Any]) -> Self:
        kinds = {"decimal": Literal[".", ","], "day_first": bool, "missing": Words, "sheet": Column}
        kinds |= {"header": bool, "names": Words}
        for name in given.keys() - kinds.keys():
            raise unknown("setting", name, kinds)
        return cls(**{name: checked_value(value, kinds[name], name) for name, value in given.items()})


@dataclass
class Sheet:
    """Text is stripped, and null where it is empty. The index counts rows from 1 below the header."""

    name: str
    frame: pd.DataFrame
    spelling: Spelling
    notices: list[str]
    dots_are_decimal: bool = True
    """Whether 1.234 is a fraction for want of other evidence, as it is where commas separate the cells."""

    habit: Spelling = field(default_factory=Spelling)
    """What settles a doubt: how the training table was written."""

    verbatim: set[str] = field(default_factory=set)
    """Columns in which only an empty cell is missing."""

    def find(self, name: str) -> str | None:
        if name in self.frame:
            return name
        alike = [column for column in self.frame if plain(column) == plain(name)]
        if len(alike) > 1:
            raise GaevoError(f'in {self.name}, "{name}" could be any of the columns {", ".join(alike)}.')
        return alike[0] if alike else None

    def require(self, name: str | float) -> str:
        if (found := self.find(str(name))) is None:
            raise unknown(f"column in {self.name} named", str(name), self.frame.columns[:200])
        return found

    def __getitem__(self, name: str) -> pd.Series:
        return self.frame[self.require(name)]

    def complain(self, name: str, row: int, fault: str) -> GaevoError:
        """`row` is a position."""
        below = "" if self.spelling.header is False else " below the header"
        where = f'row {self.frame.index[row]:,}{below} has "{self[name].iloc[row]}"'
        return GaevoError(f'in column "{name}" of {self.name}, {where}, {fault}')


def plain(name: str) -> str:
    """A column's name without what people vary: case, spaces and underscores."""
    return re.sub(r"[\s_\ufeff\u200b]+", "", name).casefold()
