"""Settings as a run folder keeps them, and what resuming may do with them."""

import json
import shlex
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import yaml

from gaevo.core.errors import GaevoError
from gaevo.settings.check import CHANGEABLE, Settings, check, leaves
from gaevo.settings.compose import changed, split
from gaevo.settings.kinds import OBJECT
from gaevo.settings.migration import migrated, with_each_part, with_names
from gaevo.settings.parts import dotted_name
from gaevo.settings.registry import groups, part_names
from gaevo.settings.shorthand import spelt_out, with_one_spelling

# Those in C are ten times as fast, which a sweep of short jobs feels.
LOADER, DUMPER = (yaml.CSafeLoader, yaml.CSafeDumper) if yaml.__with_libyaml__ else (yaml.SafeLoader, yaml.SafeDumper)
MOVABLE = ("problem.path", "problem.test")  # The problem itself checks that the data is still the same.


def as_data(settings: Settings) -> Settings:
    """The form that is stored: JSON's types, with `part: name` for each of gaevo's own parts in its own place."""
    return with_names(plain_data(settings), part_names())


def as_yaml(stored: Settings) -> str:
    return yaml.dump(stored, Dumper=DUMPER, sort_keys=False, allow_unicode=True)


def from_yaml(content: bytes) -> Any:
    return yaml.load(content, LOADER)


def plain_data(value: Any, key: str = "") -> Any:
    """Of a function or another live object, only the name is left."""
    if (
        key in ("data", "test")
        and isinstance(value, list | tuple)
        and not all(isinstance(x, int | float) for x in value)
    ):
        return f"{OBJECT}(inputs, targets)"
    if key == "start" and isinstance(value, list | tuple) and OBJECT in str(plain_data(value)):
        return f"{OBJECT}genomes"
    if key == "start" and isinstance(value, PathLike) and getattr(value, "run_dir", True):  # A Result.
        return str(Path(value).absolute())
    if key == "choice" and isinstance(value, list | tuple):  # A tuple would come back as a list.
        return [f"{OBJECT}{plain_data(x)}" if isinstance(x, tuple) else plain_data(x) for x in value]
    if key == "bounds" and hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {key: plain_data(item, key) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain_data(item) for item in value]
    if isinstance(value, str | int | float | None):
        return json.loads(json.dumps(value))  # A subclass, such as NumPy's, becomes the plain type.
    return dotted_name(value) if key == "_target_" else OBJECT + dotted_name(value)


def for_resuming(stored: Settings, keywords: Mapping[str, Any]) -> Settings:
    """The stored settings, with the user's changes and own objects, if it is still the same experiment."""
    stored = check(with_each_part(migrated(stored), _with_target))  # After this, whatever names code is a `_target_`.
    choices, values = split(spelt_out(keywords))
    values = with_one_spelling(values, "problem.")
    if choices.get("algorithm") == "auto":  # The run has stored what that chose.
        del choices["algorithm"]
    for group, choice in choices.items():
        chosen = plain_data(choice, "_target_")
        _require_same(group, stored["choices"].get(group), part_names()[group].get(chosen, chosen))
        if callable(choice) or "." in choice:
            values[f"{group.replace('/', '.')}._target_"] = choice
    before = dict(leaves(stored))
    values = {
        f"{name}._target_" if f"{name}._target_" in before and not isinstance(value, Mapping) else name: value
        for name, value in values.items()
    }
    values = dict(leaves(values))
    for name, value in values.items():
        if name in before and name not in (*CHANGEABLE, *MOVABLE):
            _require_same(name, before[name], plain_data(value, name.rpartition(".")[2]))
        elif name not in before:
            check(changed(stored, {name: value}))  # A misspelling gets its own message.
            _require_same(name, None, value)
    for name, value in foreign(stored).items():
        if name not in values and OBJECT in str(value):
            raise GaevoError(f"this run was given {name} as a Python object. Pass it again, to gaevo.resume.")
        if name not in values:
            raise GaevoError(
                f"this run uses {value}, and gaevo imports nothing on a folder's word. If you trust it, pass "
                f"it again: {_as_key(name, value, stored)}={value}, or the same from Python."
            )
    return check(changed(stored, values))


def _with_target(group: str, part: Settings) -> Settings:
    if "_target_" in part or "part" not in part:
        return part
    for target, name in part_names()[group].items():
        if name == part["part"]:
            return {"_target_": target} | {key: value for key, value in part.items() if key != "part"}
    raise GaevoError(f"this run uses {group}={part['part']}, which this gaevo does not have. Upgrade gaevo.")


def foreign(settings: Settings) -> dict[str, Any]:
    """What the user has to pass again: live objects, and all code but gaevo's own parts in their own places."""
    return {name: x for name, x in leaves(as_data(settings)) if name.endswith("_target_") or OBJECT in str(x)}


def users_code(settings: Settings) -> set[str]:
    """The settings that name code of the user's, such as `problem.fitness`."""
    names = foreign({**settings, "start": None})
    return {name.removesuffix("._target_") for name in names if name.endswith(("_target_", "problem.environment"))}


def share_of(changes: Mapping[str, Any], stored: Settings, varied: Iterable[str]) -> dict[str, Any]:
    """The `changes` for one job. A sweep over the user's code is passed all of it, and each job takes its own."""
    names = {str(value).removeprefix(OBJECT) for _, value in leaves(stored)}
    keys, share = {key.replace("/", ".") for key in varied} - {*CHANGEABLE, *MOVABLE}, dict(changes)
    for key, value in changes.items():
        offered = value if isinstance(value, list) else [value]
        if key.replace("/", ".") in keys and all(callable(x) or isinstance(x, str) for x in offered):
            share[key] = next((x for x in offered if plain_data(x, "_target_") in names), None)
            if share[key] is None:
                del share[key]
    return share


def resume_command(folder: Path, jobs: Sequence[Settings], shell: bool, changes: Mapping[str, Any] = {}) -> str:
    """For a run's stored settings, or those of a sweep's jobs. `changes` are what the folder does not yet hold."""
    own = dict.fromkeys(name for stored in jobs for name in foreign(stored))
    plain = {name: value for name, value in changes.items() if name in CHANGEABLE}
    if shell:
        values: dict[str, dict[str, None]] = {}
        for stored in jobs:
            for name, value in foreign(stored).items():
                values.setdefault(_as_key(name, value, stored), {})[value] = None
        overrides = [f"{key}={','.join(map(str, some))}" for key, some in values.items()]
        overrides += [f"{name}={'null' if value is None else value}" for name, value in plain.items()]
        return shlex.join(["python", "-m", "gaevo", "resume", str(folder), *overrides])
    names = ", ".join(name.removesuffix("._target_") for name in own)
    arguments = ", ".join([repr(str(folder)), *(f"{name}={value!r}" for name, value in plain.items())])
    return f"gaevo.resume({arguments})" + (f", passing {names} again" if own else "")


def _as_key(name: str, value: Any, stored: Settings) -> str:
    part = name.removesuffix("._target_")
    group = part.replace(".", "/")
    return group if stored["choices"].get(group) == value else name if group in groups() else part


def _require_same(name: str, before: Any, now: Any) -> None:
    if before != now:
        raise GaevoError(
            f"{name} is {before} in this run, and {now} would make it another experiment. "
            f"Start a new run for that. A resumed run may change: {', '.join(CHANGEABLE)}."
        )
