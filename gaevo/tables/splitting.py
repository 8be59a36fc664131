"""Which rows are for training, which for validation and which for the test."""

import numpy as np

from gaevo.core.errors import GaevoError

Parts = tuple[np.ndarray, np.ndarray, np.ndarray]


def at_random(strata: np.ndarray, validation: float, test: float, seed: int) -> Parts:
    """Each stratum, such as a class, is shared out alike. Its first row is always for training."""
    random = np.random.default_rng(seed)
    order = random.permutation(len(strata))
    order = order[np.argsort(strata[order], kind="stable")]
    _, starts, counts = np.unique(strata[order], return_index=True, return_counts=True)
    ranks = np.arange(len(order)) - starts.repeat(counts)
    places = np.where(ranks == 0, 0, (ranks + random.random(len(counts)).repeat(counts)) / counts.repeat(counts))
    return _cut(order[np.argsort(places, kind="stable")], np.arange(len(order) + 1), validation, test, "rows")


def in_order(keys: np.ndarray, validation: float, test: float, things: str) -> Parts:
    """The lowest keys are for training and the highest for the test. Rows with the same key stay together."""
    order = np.argsort(keys, kind="stable")
    seams = np.append(np.unique(keys[order], return_index=True)[1], len(order))
    return _cut(order, seams, validation, test, things)


def _cut(order: np.ndarray, seams: np.ndarray, validation: float, test: float, things: str) -> Parts:
    """Cuts `order` at those `seams` that come closest to the shares, and leave no part empty that is wanted."""
    if validation + test >= 1:
        raise GaevoError("problem.validation and problem.test leave no rows for training. Lower them.")
    if len(seams) - 1 < (needed := 3 if test else 2):
        raise GaevoError(f"there are too few {things} to split: {len(seams) - 1}, and it takes {needed}.")
    first, second = (int(np.abs(seams - share * len(order)).argmin()) for share in (1 - validation - test, 1 - test))
    second = min(max(second, 2), len(seams) - 1 - bool(test))
    training, held, tested = np.split(order, seams[[min(max(first, 1), second - 1), second]])
    return np.sort(training), np.sort(held), np.sort(tested)
