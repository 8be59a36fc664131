"""Loads PyTorch so that a short command does not pay for it twice."""

import gc
from functools import cache
from importlib import import_module


@cache
def import_and_freeze() -> None:
    """The collector would go through its objects again and again, and take most of a second over them at exit.

    This comes before the user's code is imported, whose objects are still collected, and whose files closed.
    """
    import_module("gaevo.runs.launch")
    gc.freeze()
