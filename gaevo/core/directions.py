"""How a function of the user's declares whether its score should be high or low."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

from gaevo.core.errors import GaevoError


def maximise[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Declares that a higher score is better, as a decorator. `maximize` is the same."""
    return _declared(function, True)


def minimise[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Declares that a lower score is better, as a decorator. `minimize` is the same."""
    return _declared(function, False)


maximize, minimize = maximise, minimise


def described(name: str, higher: bool) -> str:
    return f"{name} ({'higher' if higher else 'lower'} is better)"


def direction(function: Any, setting: bool | None) -> bool:
    """Whether to maximise. It is never guessed: libraries differ, and the wrong way finds the worst."""
    while isinstance(function, partial):
        function = function.func
    declared = getattr(function, "maximise", None)
    if declared is None and setting is None:
        raise GaevoError(
            "is a higher score better? Put @gaevo.maximise or @gaevo.minimise above your function, "
            "or set problem.maximise to true or false."
        )
    if None not in (declared, setting) and declared != setting:
        raise GaevoError(f"problem.maximise is {str(setting).lower()}, but the function declares the opposite.")
    return bool(declared or setting)


def _declared[**P, R](function: Callable[P, R], higher: bool) -> Callable[P, R]:
    @wraps(function)
    def declared(*arguments: P.args, **keywords: P.kwargs) -> R:
        return function(*arguments, **keywords)

    declared.maximise = higher  # type: ignore[attr-defined]
    return declared
