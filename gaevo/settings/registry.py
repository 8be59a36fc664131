"""What is in conf/. `gaevo --help` reads it, so this imports nothing slow."""

import re
from functools import cache
from pathlib import Path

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
def part_names() -> dict[str, dict[str, str]]:
    """For each group, the name that each Python path is stored under: that of the file which has it as `_target_`."""
    names: dict[str, dict[str, str]] = {group: {} for group in groups()}
    for group in names:
        for file in (CONF / group).glob("*.yaml"):
            names[group] |= dict.fromkeys(re.findall(r"_target_: (gaevo\.[\w.]+)", file.read_text("utf-8")), file.stem)
    return names


@cache
def builtin_targets() -> frozenset[str]:
    """The functions and classes that conf/ names: all that a run folder may ask to have imported."""
    return frozenset(target for names in part_names().values() for target in names)
