"""A table's rows as problem=table reads them, with no search built around them."""

from pathlib import Path

import numpy as np
import yaml
from everything import ROOT

from gaevo.problems.table import load_rows
from gaevo.settings.check import checked_value
from gaevo.tables.rows import TableSettings

DEFAULTS = yaml.safe_load((ROOT / "conf/shared/table.yaml").read_text())


def rows_of(**settings):
    """The target is "y", except in arrays."""
    settings = {"target": None if isinstance(settings.get("data"), tuple) else "y"} | settings
    kinds = TableSettings.__annotations__
    return load_rows(DEFAULTS | {name: checked_value(value, kinds[name], name) for name, value in settings.items()})


def from_text(text, **settings):
    Path("t.csv").write_bytes(text.encode())
    return rows_of(path="t.csv", **settings)


def every_row(rows):
    """The features and the targets of all three parts, in the order of the first feature."""
    inputs, targets = (np.concatenate([part[place] for part in rows[:3]]) for place in (0, 1))
    order = np.argsort(inputs[:, 0], kind="stable")
    return inputs[order], targets[order]
