"""Takes the sharp edges off Hydra's override grammar."""

import re

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

from gaevo.core.errors import GaevoError
from gaevo.settings.registry import groups

OVERRIDE = re.compile(r"(\+{0,2})([A-Za-z_][\w./@-]*)=(.*)", re.DOTALL)
TEXT = ("text", "path", "dir", "target", "time", "group", "decimal", "sheet", "file", "out")
"""gaevo's settings with these last names are text whatever they look like; the user's, unless numbers or lists."""


def parse(argument: str) -> Override:
    try:
        return OverridesParser.create().parse_overrides([argument])[0]
    except HydraException:
        raise GaevoError(f'cannot read "{argument}". A setting is written name=value; see --help.') from None


def mend(argument: str, sweep: bool = False, own_problem: bool = False) -> str:
    """`argument` as Hydra needs it. Flags, and the words that follow them, pass through."""
    match = OVERRIDE.fullmatch(argument)
    if not match:
        return argument
    plus, key, value = match.groups()
    if key.replace(".", "/") in groups():
        return f"{key.replace('.', '/')}={value}"
    is_hydra = key.startswith(("hydra.", "hydra/"))
    owner, _, name = key.rpartition(".")
    if key == "start":
        is_text = not value.startswith("[")
    elif name in TEXT and (is_hydra or not owner or (owner == "problem" and not own_problem)):
        is_text = True
    else:
        is_text = (name in TEXT or key == "problem.test") and not _is_data(argument)
    if is_text and not _is_deliberate(argument, sweep):
        text = value if is_hydra else re.sub(r"(\\*)\$\{", r"\1\1\\${", value)
        value = quoted(text)
    # Hydra lets "++" set any name, so that gaevo's own check can say what is wrong with it.
    keep = is_hydra or "/" in key or (plus and "." not in key)
    return f"{plus if keep else '++'}{key}={value}"


def quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def _is_data(argument: str) -> bool:
    """Whether the value is a number, true or false, a list, or a sweep over numbers."""
    try:
        override = parse(argument)
    except GaevoError:
        return False
    values = override.sweep_iterator() if override.is_discrete_sweep() else [override.value()]
    return not any(isinstance(value, str) for value in values)


def _is_deliberate(argument: str, sweep: bool) -> bool:
    """Whether text is already in quotes, or is null, or is a list to sweep over."""
    try:
        override = parse(argument)
    except GaevoError:
        return False
    if override.is_sweep_override():
        return sweep
    return override.value() is None or override.get_value_element_as_str().startswith(("'", '"'))
