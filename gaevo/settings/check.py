"""Refuses a wrong setting by name, before any work."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import Any, Literal

from pydantic import ConfigDict, TypeAdapter, ValidationError

from gaevo.core.errors import GaevoError, unknown
from gaevo.settings.kinds import Count, Device, NonNegative, Number, Part, Positive, Size, Start, Whole, describe
from gaevo.settings.parts import settings_of
from gaevo.settings.registry import builtin_targets
from gaevo.settings.shorthand import with_one_spelling

Settings = dict[str, Any]

STOPPING: dict[str, Any] = {
    "generations": Count | Literal["auto"] | None,
    "evaluations": Count | None,
    "env_steps": Count | None,
    "time_limit": Positive | None,
    "stop_at": Number | None,
    "patience": Count | None,
}
CHANGEABLE: dict[str, Any] = {  # What a resumed run may change and still be the same experiment.
    **STOPPING,
    "device": Device,
    "workers": Count | Literal["auto"],
    "log_every": Count | None,
    "checkpoint_every": NonNegative | None,
    "quiet": bool,
}
TOP: dict[str, Any] = {
    **CHANGEABLE,
    "problem": Part,
    "model": Part,
    "algorithm": Part,
    "init": Part,
    "start": Start | None,
    "default_generations": Count | Literal["auto"] | None,
    "population": Size | None,
    "islands": Count,
    "migrate_every": Count,
    "seed": Whole | None,
    "validate_every": Count | Literal["auto"],
    "compile": bool | Literal["auto"],
    "precision": Literal["float32", "bfloat16"],
    "block": Count | None,
}


def check(settings: Settings) -> Settings:
    """The settings, each as its kind; or a `GaevoError` about the first that is wrong."""
    given = {key: value for key, value in settings.items() if key != "choices"}
    if "_target_" not in (given.get("model") or {"_target_": None}):
        problem = settings["choices"]["problem"]
        raise GaevoError(f"model has settings, but problem {problem} has no model. Leave them out.")
    kinds = {key: kind for key, kind in TOP.items() if key != "model" or key in given}
    everything = [name for name, _ in leaves(given) if not name.endswith("_target_")]
    checked = {"choices": settings["choices"], **_check(given, kinds, "", everything)}
    if default := checked["default_generations"]:  # That is null once `generations` has been typed.
        checked["generations"] = None if any(map(checked.get, ("evaluations", "env_steps", "time_limit"))) else default
    return checked


def leaves(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Every value, under its dotted name."""
    for key, value in settings.items():
        if isinstance(value, Mapping) and value and all(isinstance(inner, str) for inner in value):
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def place(settings: Settings, name: str, value: Any) -> None:
    """Set a value by its dotted name."""
    *path, last = name.split(".")
    for key in path:
        if not isinstance(settings.get(key), dict):
            settings[key] = {}
        settings = settings[key]
    settings[last] = value
    if name == "generations":
        settings["default_generations"] = None


def checked_value(value: Any, kind: Any, name: str) -> Any:
    """`value` as this kind. A tuple or an array serves as a list, where the kind does not take it as it is."""
    with suppress(ValidationError):
        return _adapter(kind).validate_python(value)
    with suppress(ValidationError):
        return _adapter(kind).validate_python(_as_lists(value))
    shown = json.dumps(value, ensure_ascii=False, default=lambda thing: f"a {type(thing).__name__}")
    raise GaevoError(f"{name} is {shown[:200]}, but it must be {describe(kind)}.")


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind, config=ConfigDict(strict=True, allow_inf_nan=False))


def _as_lists(value: Any) -> Any:
    items = value.tolist() if hasattr(value, "tolist") else value
    return [_as_lists(item) for item in items] if isinstance(items, list | tuple) else value


def _check(given: Settings, kinds: dict[str, Any], prefix: str, everything: list[str]) -> Settings:
    for key in given:
        if key not in kinds:
            name = f"{prefix}{key}"
            elsewhere = [other for other in everything if not f"{other}.".startswith(f"{name}.")]
            namesakes = [other for other in elsewhere if f".{key}." in f".{other}."]
            if namesakes:
                guess = f".{namesakes[0]}.".partition(f".{key}.")[0][1:]
                raise GaevoError(f'no setting "{name}". Did you mean "{f"{guess}.{key}".lstrip(".")}"?')
            raise unknown("setting", name, [prefix + known for known in kinds], elsewhere)
    checked = {}
    for key, kind in kinds.items():
        if key not in given:
            raise GaevoError(f"{prefix}{key} is missing from the settings.")
        checked[key] = _check_value(given[key], kind, prefix + key, everything)
    return checked


def _check_value(value: Any, kind: Any, name: str, everything: list[str]) -> Any:
    if kind is not Part:
        return checked_value(value, kind, name)
    target = value.get("_target_") if isinstance(value, dict) else None
    if not (callable(target) or isinstance(target, str)):
        raise GaevoError(f"{name} names nothing to run. Choose one with {name.replace('.', '/')}=NAME.")
    if callable(target) or target not in builtin_targets():
        return value  # A user's own is checked against its signature, once it is imported.
    given = {key: item for key, item in with_one_spelling(value).items() if key != "_target_"}
    return {"_target_": target, **_check(given, settings_of(target), f"{name}.", everything)}
