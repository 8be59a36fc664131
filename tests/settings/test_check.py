import math
import re
import subprocess
import sys
from collections.abc import Callable
from typing import Literal

import numpy as np
import pytest
import torch

from gaevo import GaevoError
from gaevo.settings.check import TOP, checked_value
from gaevo.settings.compose import from_keywords
from gaevo.settings.kinds import Code, Count, Data, Fraction, Location, Part, Positive, Range, Words, is_kind
from gaevo.settings.parts import settings_of


@pytest.mark.parametrize(
    ("kind", "value", "expected"),
    [
        (Count, 1e6, 1000000),
        (Positive, 3, 3),
        (Positive, 3.0, 3.0),
        (list[Count], (1, 2.0), [1, 2]),
        (list[Count], np.array([1, 2]), [1, 2]),
        (Range | list[Range], [np.array([0, 1]), (0.5, 2)], [[0, 1], [0.5, 2]]),
        (Words, "a", ["a"]),
        (Words, ("a", 1, 2.5), ["a", "1", "2.5"]),
        (Code | Data, "my.function", {"_target_": "my.function"}),
        (Fraction | Location | Data, (np.ones(1), np.ones(1)), (np.ones(1), np.ones(1))),
        (TOP["compile"], "auto", "auto"),
        (TOP["compile"], False, False),
        (TOP["validate_every"], "auto", "auto"),
        (TOP["validate_every"], 1e2, 100),
    ],
)
def test_a_value_is_taken_as_its_kind(kind, value, expected):
    assert repr(checked_value(value, kind, "x")) == repr(expected)


@pytest.mark.parametrize("kind", [Count, Positive, TOP["stop_at"]])
@pytest.mark.parametrize("value", [True, np.True_, "3", math.nan, math.inf, [1]])
def test_only_a_finite_number_is_a_number(kind, value):
    with pytest.raises(GaevoError, match=r"^x is .*, but it must be a (whole )?number"):
        checked_value(value, kind, "x")


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"population": 2.5}, "population is 2.5, but it must be a whole number, 2 or more, or null."),
        ({"compile": 1}, "compile is 1, but it must be true or false, or auto."),
        ({"validate_every": 0}, "validate_every is 0, but it must be a whole number, 1 or more, or auto."),
        ({"model.hidden": {3}}, 'model.hidden is "a set", but it must be a list such as [a,b], each entry a whole'),
    ],
)
def test_a_refusal_gives_the_name_the_value_and_what_it_must_be(keywords, message):
    with pytest.raises(GaevoError, match=f"^{re.escape(message)}"):
        from_keywords(keywords)


def test_what_the_run_supplies_is_no_setting():
    class Supplied: ...

    assert all(map(is_kind, [Count, bool, Part, Literal["a"], list[Count] | None]))
    assert not any(map(is_kind, [Supplied, Supplied | None, list[torch.Tensor], Callable[[int], int]]))
    assert [*settings_of("gaevo.operators.mutation.gaussian")] == ["sigma", "rate"]


def test_checking_imports_a_part_in_gaevos_own_dtype():
    script = """
import sys, torch
from gaevo.settings.compose import from_keywords
torch.set_default_dtype(torch.float64)
for problem in "xor", "perceptron", "tictactoe":
    from_keywords({"problem": problem})
values = [x for name, module in sys.modules.items() if name.startswith("gaevo.") for x in vars(module).values()]
dtypes = {x.dtype for x in values if isinstance(x, torch.Tensor)}
assert torch.float64 not in dtypes and torch.get_default_dtype() == torch.float64
"""
    subprocess.run([sys.executable, "-c", script], check=True)
