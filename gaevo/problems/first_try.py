"""Finds out what the user's function takes: a population or one individual, and tensors or NumPy's arrays."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

from torch import Tensor
from torch.overrides import TorchFunctionMode

from gaevo.core.errors import GaevoError, in_one_line
from gaevo.core.evaluation import Evaluation
from gaevo.problems.answers import WrongShape
from gaevo.problems.user_fitness import UserFitness

WRONG_TYPE = (TypeError, AttributeError, ValueError, RuntimeError)  # What NumPy's code raises at a tensor.
READING = {"__array__", "numpy", "tolist"}
LOOKING = {"__get__", "__len__", "cpu", "detach", "dim", "size"}


class Way(NamedTuple):
    batched: bool
    takes_arrays: bool

    def __str__(self) -> str:
        subject = "a population" if self.batched else "one individual"
        return f"{subject} as {'an array' if self.takes_arrays else 'a tensor'}"


class FirstTry(NamedTuple):
    genomes: Tensor
    evaluation: Evaluation
    is_numpy: bool
    """Whether the function leaves PyTorch out of its sums, so that float64 can do it no harm."""


class Watch(TorchFunctionMode):
    """Lists what is done with tensors while the user's function runs."""

    def __init__(self) -> None:
        super().__init__()
        self.used = set[str]()

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        self.used.add(getattr(function, "__name__", ""))
        return function(*arguments, **(keywords or {}))

    def around(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def watched(*arguments: Any) -> Any:
            with self, warnings.catch_warnings():
                warnings.filterwarnings("ignore", "__array_wrap__")  # NumPy's remark on being given a tensor.
                return function(*arguments)

        return watched


def first_try(
    function: UserFitness,
    genomes: Tensor,
    call: Callable[[Tensor], Evaluation],
    batched: bool | None,
    numpy: bool | None,
) -> FirstTry:
    """Leaves the `function` set to the first way that works, of those that the settings `batched` and `numpy` allow."""
    failures: dict[Way, Exception] = {}
    for is_batch in [True, False] if batched is None else [batched]:
        some, found = genomes if is_batch else genomes[:1], None
        for takes_arrays in [False, True] if numpy is None else [numpy]:
            way = function.batched, function.takes_arrays = Way(is_batch, takes_arrays)
            try:
                evaluation, used = _attempt(function, some, call, is_watched=numpy is None and not takes_arrays)
            except Exception as error:
                if isinstance(error, GaevoError) and not isinstance(error, WrongShape):
                    raise
                failures[way] = error
                if not isinstance(error, WRONG_TYPE):
                    break
                continue
            only_reads = bool(used & READING) and used <= READING | LOOKING
            found = FirstTry(some, evaluation, takes_arrays or only_reads)
            if only_reads or "__array__" not in used:  # Otherwise NumPy has worked on a tensor, and arrays may suit.
                return found
        if found:
            function.takes_arrays = False
            return found
    raise _likeliest(failures)


def _attempt(
    function: UserFitness, genomes: Tensor, call: Callable[[Tensor], Evaluation], is_watched: bool
) -> tuple[Evaluation, set[str]]:
    own, watch = function.function, Watch()
    function.function = watch.around(own) if is_watched else own  # type: ignore[assignment]
    try:
        return call(genomes), watch.used
    except RuntimeError as error:
        if "requires grad" not in str(error) or not function.gradients:
            raise
        function.gradients = False
        return call(genomes), watch.used
    finally:
        function.function = own


def _likeliest(failures: dict[Way, Exception]) -> Exception:
    """The failure of the way that got furthest, which is most likely the one that the function was written for."""

    def progress(way: Way) -> tuple[bool, list[int]]:
        places, entry = [], failures[way].__traceback__
        while entry:
            if not entry.tb_frame.f_globals.get("__name__", "").startswith("gaevo."):
                places.append(entry.tb_lasti)
            entry = entry.tb_next
        return isinstance(failures[way], WrongShape), places[:1]

    error = failures.pop(max(failures, key=progress))
    for way, other in failures.items():
        if in_one_line(other) != in_one_line(error) and not isinstance(error, GaevoError):
            error.add_note(f"gaevo also tried it on {way}: {in_one_line(other)}")
    return error
