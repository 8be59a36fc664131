"""The subcommands. Each takes its places and then `name=value` settings, and imports only what it needs."""

import inspect
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from gaevo.cli.libraries import import_and_freeze
from gaevo.cli.overrides import OVERRIDE, mend, parse
from gaevo.core.errors import GaevoError, printing, say, show, unknown
from gaevo.settings.check import checked_value
from gaevo.settings.kinds import Whole


def resume(run: str, /, **changes: Any) -> None:
    """gaevo resume RUN [generations=2000] [device=cuda]"""
    from gaevo.cli.sweep import require_success
    from gaevo.runs.launch import resume_run
    from gaevo.sweeps.jobs import is_sweep
    from gaevo.sweeps.running import finish

    if is_sweep(Path(run)):
        require_success(finish(Path(run), changes, shell=True))
    else:
        resume_run(Path(run), changes, shell=True).announce()


def predict(run: str, table: str, /, **settings: Any) -> None:
    """gaevo predict RUN new.csv"""
    from gaevo.api import predicting
    from gaevo.core.spreadsheets import write_csv

    answers = predicting.predict(run, table, **settings)
    with printing():
        write_csv(sys.stdout, list(answers), zip(*(answers[name].astype("string").fillna("") for name in answers)))


def evaluate(run: str, table: str, /, **settings: Any) -> None:
    """gaevo evaluate RUN labelled.csv"""
    from gaevo.api import predicting
    from gaevo.runs.figures import finite

    scores = predicting.evaluate(run, table, **settings)
    show(json.dumps({name: finite(score) for name, score in scores.items()}, indent=2))


def export(run: str, file: str, /, model: str | None = None, member: int | None = None) -> None:
    """gaevo export RUN model.onnx"""
    from gaevo.api import exporting

    say(f"Wrote {' and '.join(map(str, exporting.export(run, file, model, member)))}.")


def play(
    run: str,
    /,
    seat: str | None = None,
    file: str | None = None,
    episode: int = 0,
    member: int | None = None,
    **own: Any,
) -> None:
    """gaevo play RUN [seat=O] [file=episode.gif] [episode=3] [member=7]"""
    from gaevo.cli import playing

    playing.play(
        Path(run), None if seat is None else str(seat), file, checked_value(episode, Whole, "episode"), member, own
    )


def report(path: str, /, *more: str, out: str | None = None) -> None:
    """gaevo report RUN_OR_SWEEP... [out=FOLDER]"""
    from gaevo.sweeps import page

    table, files = page.write_report([path, *more], out)
    show(table)
    say(f"Wrote {', '.join(map(str, files))}.")


COMMANDS: dict[str, Callable[..., None]] = {
    command.__name__: command for command in (resume, predict, evaluate, export, play, report)
}


def call(name: str, arguments: list[str]) -> None:
    if name not in COMMANDS:
        raise GaevoError(f"{unknown('command', name, COMMANDS)} A run starts with problem=NAME.")
    # A sweep's job has "=" in its folder's name.
    places = [word for word in arguments if not OVERRIDE.fullmatch(word) or Path(word).exists()]
    overrides = [parse(mend(word)) for word in arguments if word not in places]
    settings = {x.key_or_group: [*x.sweep_iterator()] if x.is_choice_sweep() else x.value() for x in overrides}
    try:
        inspect.signature(COMMANDS[name]).bind(*places, **settings)
    except TypeError as error:
        raise GaevoError(f"{error}. The command is: {COMMANDS[name].__doc__}") from None
    if COMMANDS[name] is not report:  # It needs no PyTorch.
        import_and_freeze()
    COMMANDS[name](*places, **settings)
