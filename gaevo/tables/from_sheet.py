"""Rows from a file or a DataFrame."""

from typing import Any

import numpy as np
import pandas as pd

from gaevo.core.errors import GaevoError
from gaevo.tables import splitting
from gaevo.tables.columns import Description, describe, encode, extra_columns, identifies, infer, stack, values_as
from gaevo.tables.reading import read
from gaevo.tables.rows import Rows, TableSettings, share_for_test, take
from gaevo.tables.sheet import Sheet, Spelling
from gaevo.tables.targets import describe_target, drop_unlabelled, encode_target


def from_sheet(source: Any, settings: TableSettings, earlier: dict[str, Any] | None, may_count: bool) -> Rows:
    given: Any = {name: value for name, value in settings.items() if name in Spelling.__annotations__}
    spelling, legacy = Spelling(**given, prefix="problem."), settings["legacy"]
    if earlier:
        spelling.missing = [*dict.fromkeys([*spelling.missing, *earlier["missing"]])]
        spelling.legacy = earlier.get("legacy", True)
    named = [] if settings["target"] is None else [str(settings["target"])]
    sheet = read(source, named, spelling)
    if not named:
        raise GaevoError(f"which column is to be predicted? Set problem.target to one of: {', '.join(sheet.frame)}.")
    name = sheet.require(named[0])
    sheet.verbatim = {*map(sheet.require, settings["categorical"])}
    if earlier:
        _read_as_before(sheet, name, settings, earlier)
    drop_unlabelled(sheet, name, legacy)
    target = earlier["target"] if earlier else describe_target(sheet, name, settings["task"], may_count and not legacy)
    targets = encode_target(sheet, target)
    training, validation, test = _split(sheet, targets if target["labels"] else np.zeros(len(targets)), settings)

    extra = [sheet.require(column) for column in settings["extra"]]
    if earlier:
        columns, identifiers = earlier["columns"], earlier["identifiers"]
        inputs = encode(sheet, columns)
    else:
        columns, inputs, identifiers = _inputs(sheet, training, targets, {name, *extra}, settings)
    everything = [inputs, targets, *extra_columns(sheet, extra)]
    schema = {"columns": columns, "target": target, "extra": extra, "identifiers": identifiers}
    day_first = sheet.habit.day_first if spelling.day_first is None else spelling.day_first
    habits = {"decimal": sheet.spelling.decimal, "day_first": day_first, "missing": spelling.missing}
    names = spelling.names or ([*sheet.frame] if spelling.header is False else [])
    habits |= {"header": spelling.header, "names": names, "legacy": spelling.legacy}
    testing = take(everything, test)
    if not share_for_test(settings):
        other = read(settings["test"], [name], spelling)
        sheet.notices += other.notices
        other.habit = Spelling(sheet.spelling.decimal, day_first)
        other.verbatim, other.notices = sheet.verbatim, sheet.notices
        drop_unlabelled(other, name, legacy)
        testing = take([encode(other, columns), encode_target(other, target), *extra_columns(other, extra)])
    parts = take(everything, training), take(everything, validation), testing
    return Rows(*parts, target["labels"], schema | habits, sheet.notices)


def _read_as_before(sheet: Sheet, name: str, settings: TableSettings, earlier: dict[str, Any]) -> None:
    """For a run that starts from another's champion, whose weights are for that run's features and classes."""
    target, kinds = earlier["target"], {sheet.require(column["name"]): column["kind"] for column in earlier["columns"]}
    task = "classification" if target["labels"] else "regression"
    if sheet.find(target["name"]) != name or settings["task"] not in (None, task):
        raise GaevoError(f'start was evolved for the {task} of "{target["name"]}", which is not this run\'s task.')
    if ignored := [column for column in map(sheet.require, settings["ignore"]) if column in kinds]:
        raise GaevoError(f'start was evolved with the column "{ignored[0]}", so that cannot be ignored.')
    forced = _forced_kinds(sheet, settings)
    if changed := [column for column, kind in forced.items() if kinds.get(column, kind) != kind]:
        raise GaevoError(f'start was evolved with "{changed[0]}" as a {kinds[changed[0]]}, so that cannot change.')
    sheet.verbatim |= {name} if target.get("verbatim") else set()
    sheet.habit = Spelling(decimal=earlier["decimal"], day_first=earlier["day_first"])
    sheet.notices.append(f"The columns, categories and scaling are those of start: {', '.join(kinds)[:200]}.")


def _forced_kinds(sheet: Sheet, settings: TableSettings) -> dict[str, str]:
    numeric = map(sheet.require, settings["numeric"])
    return dict.fromkeys(sheet.verbatim, "category") | dict.fromkeys(numeric, "number")


def _split(sheet: Sheet, strata: np.ndarray, settings: TableSettings) -> splitting.Parts:
    shares, time, group = (settings["validation"], share_for_test(settings)), settings["time"], settings["group"]
    if time is None and group is None:
        return splitting.at_random(strata, *shares, settings["split_seed"])
    if time is not None and group is not None:
        raise GaevoError("rows are split by problem.time or by problem.group. Set only one.")
    name = str(group if time is None else time)
    if (absent := values_as("category", sheet, name).isna().to_numpy()).any():
        raise sheet.complain(name, int(absent.argmax()), "but splitting by this column needs a value in every row.")
    if time is None:
        codes, groups = values_as("category", sheet, name).factorize(sort=True)
        shuffle = np.random.default_rng(settings["split_seed"]).permutation(len(groups))
        return splitting.in_order(shuffle[codes], *shares, "groups")
    kind, moments = infer(sheet, name)
    if kind not in ("number", "date"):
        raise sheet.complain(name, 0, "but problem.time needs dates or numbers.")
    return splitting.in_order(moments, *shares, "distinct times")


def _inputs(
    sheet: Sheet, training: np.ndarray, targets: np.ndarray, taken: set[str], settings: TableSettings
) -> tuple[list[Description], np.ndarray, list[str]]:
    """The inputs' descriptions and features, and the names of the identifiers."""
    splitters = [name for name in (settings["time"], settings["group"]) if name is not None]
    unwanted = taken | {*map(sheet.require, [*settings["ignore"], *splitters])}
    forced, legacy = _forced_kinds(sheet, settings), settings["legacy"]
    names = [name for name in sheet.frame if name not in unwanted]
    identifiers: list[str] = []
    columns, values, empty = [], [], []
    for name in names:
        kind = forced.get(name)
        kind, cells = (kind, values_as(kind, sheet, name)) if kind else infer(sheet, name, may_be_code=not legacy)
        own = cells.iloc[training] if kind == "category" else cells[training]
        is_first = name == sheet.frame.columns[0 if legacy else len(identifiers)] and name != names[-1]
        if name not in forced and identifies(name, kind, cells, is_first, legacy):
            identifiers.append(name)
        elif pd.isna(own).all():
            empty.append(name)
        else:
            columns.append(describe(sheet, name, kind, own, targets[training]))
            values.append(cells)
    if identifiers:
        keep = "To keep one, name it in problem.numeric or problem.categorical."
        sheet.notices.append(f"Left out as identifiers: {', '.join(identifiers)}. {keep}")
    if empty:
        sheet.notices.append(f"Left out as empty: {', '.join(empty)}.")
    if not columns:
        raise GaevoError(" ".join([f"{sheet.name} has no column left to learn from.", *sheet.notices]))
    for kind, noun in [("category", "Categories"), ("date", "Dates"), ("yes_no", "Yes or no")]:
        if alike := [str(column["name"]) for column in columns if column["kind"] == kind]:
            sheet.notices.append(f"{noun}: {', '.join(alike[:12])}{', ...' * (len(alike) > 12)}.")
    return columns, stack(columns, values), identifiers
