"""From a part's settings to something to call."""

import inspect
import sys
from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any, get_args, get_type_hints

from gaevo.core.errors import GaevoError, unknown
from gaevo.settings.kinds import Part, is_kind
from gaevo.settings.registry import builtin_targets

SUPPLIED = {"algorithm": ("space", "population")}  # Parameters that are the run's to give, and are no settings.


def bind(name: str, settings: Mapping[str, Any]) -> Part:
    """The part's `_target_`, with its other settings as keyword arguments."""
    target = settings["_target_"]
    function = target if callable(target) else _imported(name, target)
    if len(settings) == 1:
        return partial(function)
    parameters = {
        key: x for key, x in inspect.signature(function).parameters.items() if key not in SUPPLIED.get(name, ())
    }
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    arguments = {}
    for key, value in settings.items():
        if key == "_target_":
            continue
        if key not in parameters and not takes_any:
            raise unknown("setting", f"{name}.{key}", [f"{name}.{known}" for known in parameters])
        is_part = isinstance(value, dict) and "_target_" in value
        arguments[key] = bind(f"{name}.{key}", value) if is_part else value
    return partial(function, **arguments)


@cache
def settings_of(target: str) -> dict[str, Any]:
    """The kind of each setting of one of `builtin_targets`: its keyword-only parameters that have a kind."""
    annotations: dict[str, Any] = {}
    for parameter in inspect.signature(_imported(target, target)).parameters.values():
        if parameter.kind is parameter.KEYWORD_ONLY:
            annotations[parameter.name] = parameter.annotation
        elif parameter.kind is parameter.VAR_KEYWORD:  # `**settings: Unpack[Shared]`
            annotations = get_type_hints(get_args(parameter.annotation)[0], include_extras=True) | annotations
    return {name: annotation for name, annotation in annotations.items() if is_kind(annotation)}


def wanted(part: Part, names: Iterable[str]) -> list[str]:
    """Those of the `names` that the part has a parameter for, and no value."""
    try:
        parameters = inspect.signature(part).parameters
    except ValueError:  # A compiled function may have no signature.
        return []
    return [name for name in names if name in parameters and name not in part.keywords]


def wants(part: Part, name: str) -> bool:
    return bool(wanted(part, [name]))


def supply(part: Part, context: Mapping[str, Any]) -> Part:
    """`part`, given those entries of `context` that its signature names."""
    return partial(part, **{name: context[name] for name in wanted(part, context)})


def dotted_name(function: Callable[..., Any]) -> str:
    if isinstance(function, partial):
        return dotted_name(function.func)
    named = function if hasattr(function, "__qualname__") else type(function)
    return f"{named.__module__}.{named.__qualname__}"


def _imported(name: str, path: str) -> Callable[..., Any]:
    from gaevo.core.users_code import GAEVO, import_as_alone  # Late, since it loads torch.

    module, _, attribute = path.rpartition(".")
    if not module:
        raise GaevoError(f'{name} names "{path}", which is not a dotted path such as my_module.my_function.')
    if path in builtin_targets():  # The module's constant tensors must not take the user's default dtype.
        return getattr(GAEVO.call(import_module, module), attribute)
    if str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))
    try:
        members = vars(import_as_alone(module))
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise  # The module is there, and one of its own imports failed.
        raise GaevoError(f"{name} names {path}, but there is no module {module} in {Path.cwd()}.") from None
    if not callable(members.get(attribute)):
        raise unknown(f"function in {module} named", attribute, (k for k, v in members.items() if callable(v)))
    return members[attribute]
