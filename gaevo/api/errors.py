"""Errors are worded for the command line. This puts them in Python's syntax."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from gaevo.core.errors import GaevoError
from gaevo.settings.check import TOP
from gaevo.settings.shorthand import OF_A_FITNESS

CONSTANTS = {"true": "True", "false": "False", "null": "None"}
NAME = rf"(?:{'|'.join(TOP)})(?:[./]\w+)*|{'|'.join(OF_A_FITNESS)}"
ASSIGNMENT = re.compile(rf"(?<![^\s(])({NAME})=(\[[^\s]*\]|\w+(?:\.\w+)*)(?=[.,:;)]?(?:\s|$))")
CONSTANT = re.compile(r"(?:(?<=\b(?:is|or|to|be) )|(?<=with ))(true|false|null)\b|\btrue(?= or false)")
QUOTED = re.compile(r'("[^"]*")')  # The user's own text is left as it is.


@contextmanager
def in_python(is_short: bool = False) -> Iterator[None]:
    """With `is_short`, the settings of a fitness function were given as keywords of their own."""
    try:
        yield
    except GaevoError as error:
        pieces = QUOTED.split(str(error))
        pieces[::2] = [_reworded(piece, is_short) for piece in pieces[::2]]
        error.args = ("".join(pieces),)
        raise


def _reworded(text: str, is_short: bool) -> str:
    if is_short:
        text = re.sub(rf"\bproblem\.({'|'.join(OF_A_FITNESS)})\b", r"\1", text)
    return CONSTANT.sub(lambda match: CONSTANTS[match[0]], ASSIGNMENT.sub(_as_keyword, text))


def _as_keyword(match: re.Match[str]) -> str:
    first, *inner = re.split(r"[./]", match[1])
    is_literal = re.fullmatch(r"\[.*|[\d.]+|True|False|None", match[2])
    value = CONSTANTS.get(match[2], match[2] if is_literal else f'"{match[2]}"')
    for key in reversed(inner):
        value = f'{{"{key}": {value}}}'
    return f"{first}={value}"
