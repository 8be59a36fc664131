"""The column to predict.

Its description is JSON: its `name`, its `kind`, and for classification the `labels` as the user spelt them. Where
those are numbers or yes and no, `values` has what each one means.
"""

from functools import cache

import numpy as np
import pandas as pd

from gaevo.core.errors import GaevoError
from gaevo.tables.columns import Description, as_text, bare, cells_of, infer, match, offset_for, values_as
from gaevo.tables.numbers import as_numbers
from gaevo.tables.sheet import MISSING, TEXT, Sheet

MOST_NUMBERED_CLASSES = 20  # More distinct whole numbers than this are taken for a quantity.
MOST_CLASSES = 1000
TOTAL = r"(?i)\b(?:sub)?total|^(?:sum|summe|gesamt\w*|average|mean)\W*$"
LABEL_WORDS = frozenset({"none"})  # Among other words this is a class, as in "none, mild, severe".


def drop_unlabelled(sheet: Sheet, name: str, legacy: bool = False) -> None:
    """Drops the rows that have no target, and except for a `legacy` run, those that are totals of others."""
    if not legacy:
        alike = sheet.frame[sheet[name].isin([name])]
        repeats = alike.isin({column: [column] for column in alike}).all(axis=1)
        if 0 < repeats.sum() == len(alike):  # Otherwise the target's name is one of its classes.
            raise sheet.complain(
                name, int(sheet[name].isin([name]).argmax()), "since it repeats the header. Take it out."
            )
        _drop_totals(sheet, name)
    cells = cells_of(sheet, name)
    if cells.hasnans and (name in sheet.verbatim or infer(sheet, name)[0] == "category"):
        cells = cells_of(sheet, name, LABEL_WORDS)
    if dropped := int(cells.isna().sum()):
        words = [repr(word) for word in as_text(sheet[name][cells.isna()].dropna()).unique() if word.lower() in MISSING]
        hint = f" If {', '.join(words[:3])} is a class, name the column in problem.categorical." if words else ""
        sheet.notices.append(f'{dropped:,} row(s) of {sheet.name} have no "{name}", and are left out.{hint}')
        sheet.frame = sheet.frame[cells.notna()]
    if sheet.frame.empty:
        raise GaevoError(f'no row of {sheet.name} has a value in column "{name}".')


def _drop_totals(sheet: Sheet, target: str) -> None:
    """A label proves nothing, since Total may be a brand, so the numbers have to add up.

    Among the last rows a total needs no label, and those below it, such as a mean and a count, go with it.
    """
    frame = sheet.frame
    # They need a margin, since each power of 2 is about the sum of those before.
    suspects = [(frame.index >= row, target, 2) for row in frame[target].dropna().index[:-4:-1]]
    for _, cells in frame.iloc[:, :5].items():
        if cells.dtype == TEXT and pd.concat([cells.head(1), cells.tail(3)]).str.contains(TOTAL).any():
            labelled = cells.str.contains(TOTAL, na=False).to_numpy(bool)
            suspects += [(labelled, name, 1) for name in frame]
    numbers_in = cache(lambda name: as_numbers(sheet, name, cells_of(sheet, name)))
    for rows, name, margin in suspects:
        if _are_sums(np.nan_to_num(numbers_in(name), posinf=0, neginf=0), rows, margin):
            numbers = ", ".join(map(str, frame.index[rows][:10]))
            sheet.notices.append(f"Left out as totals of other rows: row(s) {numbers} of {sheet.name}.")
            sheet.frame = frame[~rows]
            return


def _are_sums(values: np.ndarray, rows: np.ndarray, margin: float) -> bool:
    """Whether `rows` top all others `margin` times over, and one is their sum or each is that of those just above."""
    sums, others = values[rows], np.where(rows, 0, values)
    if np.count_nonzero(others) < 5 or np.abs(sums).max() <= margin * np.abs(others).max():
        return False
    sections = np.diff(others.cumsum()[rows], prepend=0)
    return bool(np.isclose(sums, others.sum(), 1e-3, 0).any() or np.isclose(sums, sections, 1e-3, 0).all())


def describe_target(sheet: Sheet, name: str, task: str | None, may_count: bool) -> Description:
    kind, values = ("category", np.empty(0)) if name in sheet.verbatim else infer(sheet, name)
    if kind == "date" or (task == "regression" and kind == "category"):
        raise GaevoError(f'column "{name}" holds {"dates" if kind == "date" else "words"}, so it cannot be regressed.')
    if kind == "category":
        labels = sorted(_labels(sheet, name), key=lambda text: (text.casefold(), text))
        target = {"name": name, "kind": kind, "labels": labels, "verbatim": name in sheet.verbatim}
    else:
        distinct, first, counts = np.unique(values, return_index=True, return_counts=True)
        if task is None and not looks_like_classes(distinct, len(values)):
            task = "regression"
        elif task is None and may_count and looks_like_counts(distinct, counts):
            task = "regression"
            sheet.notices.append(f'"{name}" is taken for a count or a rating, since its frequencies rise and fall.')
        if task == "regression" and (offset := offset_for(distinct)):
            raise GaevoError(f'float32 is too coarse for the target "{name}". Subtract {offset:.10g} from it.')
        labels = sheet[name].iloc[first[: MOST_CLASSES + 1]].tolist()
        target = {"name": name, "kind": kind, "labels": None}
        target |= {} if task == "regression" else {"labels": labels, "values": distinct.tolist()}
    if len(labels) == 1:
        raise GaevoError(f'every row has "{labels[0]}" in column "{name}": a single class leaves nothing to learn.')
    if target["labels"] and len(labels) > MOST_CLASSES:
        raise GaevoError(f'column "{name}" has more than {MOST_CLASSES:,} classes. Is it the right target?')
    return target


def looks_like_classes(distinct: np.ndarray, rows: int) -> bool:
    return len(distinct) <= 2 or (len(distinct) <= min(MOST_NUMBERED_CLASSES, rows / 2) and not (distinct % 1).any())


def looks_like_counts(distinct: np.ndarray, counts: np.ndarray) -> bool:
    """Whether the `counts` of five or more successive values rise to one peak and fall, give or take chance."""
    peak = int(counts.argmax())
    if len(distinct) < 5 or np.median(np.diff(distinct)) > 1 or (peak == 0 and distinct[0] != 0):
        return False  # Codes are often numbered from 1 for the commonest.
    roots = np.sqrt(counts)  # Chance moves the root of a count by about a half.
    dips = [(np.maximum.accumulate(side) - side).max() for side in (roots[: peak + 1], roots[peak:][::-1])]
    return bool(max(dips) < 1.5 and np.ptp(roots) > 3 and counts.max() > 3 * counts.min())


def encode_target(sheet: Sheet, target: Description) -> np.ndarray:
    """Class numbers, or float32 values."""
    name = target["name"]
    if target["kind"] == "category":
        codes = match(as_text(cells_of(sheet, name, LABEL_WORDS)), target["labels"], bare)
    elif target["labels"] is None:
        return values_as(target["kind"], sheet, name).astype(np.float32)
    else:
        codes = pd.Index(target["values"]).get_indexer(values_as(target["kind"], sheet, name))
    if (codes < 0).any():
        known = ", ".join(map(str, target["labels"][:20]))
        raise sheet.complain(name, int(codes.argmin()), f"which is not among the training table's classes: {known}.")
    return codes.astype(np.int64)


def _labels(sheet: Sheet, name: str) -> list[str]:
    """Of the ways in which a label is written, the commonest stands for all."""
    written = as_text(cells_of(sheet, name, LABEL_WORDS)).value_counts().index.tolist()
    commonest = {bare(text): text for text in reversed(written)}
    if name in sheet.verbatim or sheet.spelling.legacy or len(commonest) == 1:
        return written
    if merged := [f'"{text}" as "{commonest[bare(text)]}"' for text in written if commonest[bare(text)] != text]:
        sheet.notices.append(f'Read {", ".join(merged[:5])}. To keep them apart, name "{name}" in problem.categorical.')
    return [*commonest.values()]
