"""`gaevo resume RUN [name=value ...]`."""

from pathlib import Path

from gaevo.cli.overrides import mend, parse
from gaevo.errors import GaevoError


def resume(arguments: list[str]) -> None:
    if not arguments:
        raise GaevoError("resume needs a run folder: gaevo resume RUN [generations=2000] [device=cuda]")
    overrides = [parse(mend(argument)) for argument in arguments[1:]]

    from gaevo.api import go_on

    go_on(Path(arguments[0]), {override.key_or_group: override.value() for override in overrides}, shell=True)
