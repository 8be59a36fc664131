"""The entry point: picks the command, and turns errors into one line and an exit code."""

import os
import sys

from gaevo.core.errors import GaevoError, ReaderLeft, show


def main() -> None:
    try:
        _dispatch(sys.argv[1:])
    except GaevoError as error:
        sys.exit("\n".join([f"error: {error}", *getattr(error, "__notes__", ())]))
    except KeyboardInterrupt:
        sys.exit(130)
    except ReaderLeft:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _dispatch(arguments: list[str]) -> None:
    # Each command imports only what it needs: Hydra takes a tenth of a second, and torch a whole one.
    if {"-h", "--help"} & {*arguments} or arguments == ["help"]:
        from gaevo.cli.help import help_text

        show(help_text())
    elif arguments == ["--version"]:
        from importlib.metadata import version

        show(f"gaevo {version('gaevo')}")
    elif arguments and "=" not in arguments[0] and not arguments[0].startswith(("-", "~")):
        from gaevo.cli.commands import call

        call(arguments[0], arguments[1:])
    else:
        from gaevo.cli.run import run

        run(arguments)
