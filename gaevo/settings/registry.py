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
    return sorted(folder for folder in folders if folder.split("/")[0] not in (".", "shared", "tuned", "hydra"))


def options(group: str) -> dict[str, str]:
    """Each option of a group, with the comment that opens its file."""
    files = sorted((CONF / group).glob("*.yaml"))
    return {file.stem: re.findall(r"^# ([^@].*)", file.read_text("utf-8"), re.MULTILINE)[0] for file in files}


@cache
def builtin_targets() -> frozenset[str]:
    """The functions and classes that conf/ names: all that a run folder may ask to have imported."""
    texts = (file.read_text("utf-8") for file in CONF.rglob("*.yaml"))
    return frozenset(target for text in texts for target in re.findall(r"_target_: (gaevo\.[\w.]+)", text))


@cache
def settings_of(target: str) -> dict[str, Any]:
    """The kind of each setting of one of `builtin_targets`: its keyword-only parameters that have a kind.

    The source is parsed, since importing it would load torch, and a mistake should be answered at once.
    """
    definition, tree = _definition(target)
    if isinstance(definition, ast.ClassDef):
        definition = next(node for node in definition.body if getattr(node, "name", None) == "__init__")
    annotations = {parameter.arg: parameter.annotation for parameter in definition.args.kwonlyargs}
    if definition.args.kwarg:  # `**settings: Unpack[Shared]`, where several parts take the same ones.
        shared = definition.args.kwarg.annotation.slice.id
        imports = (node for node in tree.body if isinstance(node, ast.ImportFrom))
        module = next(node.module for node in imports if shared in (alias.name for alias in node.names))
        fields = (node for node in _definition(f"{module}.{shared}")[0].body if isinstance(node, ast.AnnAssign))
        annotations = {ast.unparse(field.target): field.annotation for field in fields} | annotations
    found = {}
    for name, annotation in annotations.items():
        with suppress(NameError):  # A `Generator`, a `Space`: the run supplies those.
            found[name] = eval(ast.unparse(annotation), vars(kinds))
    return found


def _definition(target: str) -> tuple[Any, ast.Module]:
    *module, name = target.split(".")[1:]
    tree = ast.parse(PACKAGE.joinpath(*module).with_suffix(".py").read_text("utf-8"))
    return next(node for node in tree.body if getattr(node, "name", None) == name), tree
