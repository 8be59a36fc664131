"""Errors that are the user's to mend, and notices."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class GaevoError(Exception):
    """A mistake or mishap that its message explains in full; the command line shows no traceback."""


class ReaderLeft(BrokenPipeError):
    """Whoever reads gaevo's own standard output, such as `head`, has had enough."""


@contextmanager
def printing() -> Iterator[None]:
    """Around gaevo's own output, to tell its broken pipe from one in the user's code."""
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError as error:
        raise ReaderLeft(*error.args) from None


def show(text: object, end: str = "\n") -> None:
    with printing():
        print(text, end=end)


def say(message: str) -> None:
    """Above any progress bar."""
    if is_watched():
        from tqdm import tqdm

        tqdm.write(message, sys.stderr)
    else:
        print(message, file=sys.stderr, flush=True)


def is_watched() -> bool:
    """Whether a person can see a progress bar, in a terminal or a notebook."""
    return sys.stderr.isatty() or "ipykernel" in sys.modules


def in_one_line(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0][:200]


def unknown(kind: str, name: object, known: Iterable[str], also: Iterable[str] = ()) -> GaevoError:
    """The error for a name that is not among `known`. A suggestion may come from `also` too."""
    known = sorted(known)
    guesses = get_close_matches(str(name), [*known, *also], n=1)
    guess = f' Did you mean "{guesses[0]}"?' if guesses else ""
    return GaevoError(f'no {kind} "{name}".{guess} The choices are: {", ".join(known) or "none"}.')


def needs_extra(feature: str, extra: str) -> GaevoError:
    return GaevoError(f'{feature} needs an extra. In gaevo\'s folder: pip install ".[{extra}]"')
