"""What is in conf/, and which settings each built-in part takes, read without importing it."""

import ast
import re
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from gaevo.settings import kinds

PACKAGE = Path(__file__).parent.parent
CONF = PACKAGE / "conf" if (PACKAGE / "conf").is_dir() else PACKAGE.parent / "conf"  # A wheel, or a checkout.


@cache
def groups() -> list[str]:
    """The groups that users choose from, such as `problem` and `algorithm/selection`."""
    folders = {file.parent.relative_to(CONF).as_posix() for file in CONF.rglob("*.yaml")}
    return sorted(folder for folder in folders if folder.split("/")[0] not in (".", "tuned", "hydra"))


def options(group: str) -> dict[str, str]:
    """Each option of a group, with the comment that opens its file."""
    files = sorted((CONF / group).glob("*.yaml"))
    return {file.stem: re.findall(r"^# ([^@].*)", file.read_text("utf-8"), re.MULTILINE)[0] for file in files}


@cache
def own_targets() -> frozenset[str]:
    """The functions and classes that conf/ names: all that a run folder may ask to have imported."""
    texts = (file.read_text("utf-8") for file in CONF.rglob("*.yaml"))
    return frozenset(target for text in texts for target in re.findall(r"_target_: (gaevo\.[\w.]+)", text))


@cache
def settings_of(target: str) -> dict[str, Any]:
    """The kind of each setting of one of `own_targets`: its keyword-only parameters that have a kind.

    The source is parsed, since importing it would load torch, and a mistake should be answered at once.
    """
    *module, name = target.split(".")[1:]
    tree = ast.parse(PACKAGE.joinpath(*module).with_suffix(".py").read_text("utf-8"))
    definition: Any = next(node for node in tree.body if getattr(node, "name", None) == name)
    if isinstance(definition, ast.ClassDef):
        definition = next(node for node in definition.body if getattr(node, "name", None) == "__init__")
    found = {}
    for parameter in definition.args.kwonlyargs:
        with suppress(NameError):  # A `Generator`, a `Space`: the run supplies those.
            found[parameter.arg] = eval(ast.unparse(parameter.annotation), vars(kinds))
    return found
