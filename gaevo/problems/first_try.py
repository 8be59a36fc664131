"""Finds out what the user's function takes: a population or one individual, and tensors or NumPy's arrays.

That a call returns is too little to go by. Code for one individual may add up a whole population, Python's dicts and
sets mistake a tensor's elements, and a function that catches its own errors answers whatever it is given.
"""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from gaevo.core.answer import Evaluation
from gaevo.core.errors import GaevoError, in_one_line
from gaevo.core.evaluation import are_alike
from gaevo.problems.answers import WrongShape
from gaevo.problems.user_fitness import UserFitness

WRONG_TYPE = (TypeError, AttributeError, ValueError, RuntimeError)  # What NumPy's code raises at a tensor.
ROUNDING = 1e-3  # Of the scores, by which a row alone may differ from the same in a batch.


class Way(NamedTuple):
    batched: bool
    takes_arrays: bool

    def __str__(self) -> str:
        subject = "a population" if self.batched else "one individual"
        return f"{subject} as {'an array' if self.takes_arrays else 'a tensor'}"


class Answer(NamedTuple):
    way: Way
    genomes: Tensor
    evaluation: Evaluation
    has_tensors: bool
    """Whether the function gave its score as a tensor."""
    uses_numpy: bool
    """Whether NumPy converted a tensor."""


class FirstTry:
    """`call` gives the `function` some of the `genomes`, in the way that it is set to."""

    def __init__(self, function: UserFitness, genomes: Tensor, call: Callable[[Tensor], Evaluation]) -> None:
        self.function, self.genomes, self.call = function, genomes, call
        self.failures: dict[Way, Exception] = {}

    def settle(self, batched: bool | None, numpy: bool | None) -> Answer:
        """Leaves the function set to the way that suits it, among those that these settings allow."""
        answer = None if batched is False else self._as_population(numpy)
        if batched is False or (batched is None and not (answer and self._keeps_rows_apart(answer))):
            answer = self._as_individual(numpy, prefers_arrays=batched is None) or answer
        if not answer:
            raise self._likeliest_failure()
        self.function.batched, self.function.takes_arrays = answer.way
        return answer

    def _as_population(self, numpy: bool | None) -> Answer | None:
        first = self._attempt(way := Way(True, bool(numpy)), self.genomes)
        may_be_numpy = first.uses_numpy if first else isinstance(self.failures[way], WRONG_TYPE)
        return (self._attempt(Way(True, True), self.genomes) if numpy is None and may_be_numpy else None) or first

    def _keeps_rows_apart(self, whole: Answer) -> bool:
        if not (alone := self._attempt(whole.way, self.genomes[:1])):
            return True  # It can hardly be a function of one individual.
        pairs = ((a, b) for a, b in zip(alone.evaluation[:2], whole.evaluation[:2]) if a is not None and b is not None)
        return all(a.allclose(b[:1], 0, ROUNDING * b.abs().nan_to_num(0, 0).max().item(), True) for a, b in pairs)

    def _as_individual(self, numpy: bool | None, prefers_arrays: bool) -> Answer | None:
        """The preference decides only if the function gives one and the same answer to everything."""
        if numpy is not None:
            return self._attempt(Way(False, numpy), self.genomes[:1])
        array = self._attempt(Way(False, True), self.genomes[:1])
        array = None if array and array.has_tensors else array
        if array and self._tells_genomes_apart(array):
            return array
        tensor = self._attempt(Way(False, False), self.genomes[:1])
        if not (array and tensor):
            return array or tensor
        if array.way in self.failures or self._tells_genomes_apart(tensor):
            return tensor
        is_another = not are_alike(array.evaluation, tensor.evaluation)
        return array if is_another or prefers_arrays or tensor.way in self.failures else tensor

    def _tells_genomes_apart(self, answer: Answer) -> bool:
        other = self._attempt(answer.way, self.genomes[1:2])
        return other is not None and not are_alike(answer.evaluation, other.evaluation)

    def _attempt(self, way: Way, genomes: Tensor) -> Answer | None:
        function, own, watch = self.function, self.function.function, _Watch()
        function.batched, function.takes_arrays = way
        function.function = watch.around(own) if not (function.model or function.named) else own  # type: ignore[assignment]
        try:
            return Answer(way, genomes, self.call(genomes), watch.has_tensors, watch.uses_numpy)
        except Exception as error:
            if isinstance(error, GaevoError) and not isinstance(error, WrongShape):
                raise
            if not (isinstance(error, RuntimeError) and "requires grad" in str(error) and function.gradients):
                self.failures.setdefault(way, error)
                return None
        finally:
            function.function = own
        function.gradients = False
        return self._attempt(way, genomes)

    def _likeliest_failure(self) -> Exception:
        """That of the way which got furthest, and so is most likely the one that the function was written for."""

        def progress(way: Way) -> tuple[bool, list[int]]:
            places, entry = [], self.failures[way].__traceback__
            while entry:
                if not entry.tb_frame.f_globals.get("__name__", "").startswith("gaevo."):
                    places.append(entry.tb_lasti)
                entry = entry.tb_next
            return isinstance(self.failures[way], WrongShape), places[:1]

        error = self.failures.pop(max(self.failures, key=progress))
        for way, other in self.failures.items():
            if in_one_line(other) != in_one_line(error) and not isinstance(error, GaevoError):
                error.add_note(f"gaevo also tried it on {way}: {in_one_line(other)}")
        return error


class _Watch(TorchFunctionMode):
    has_tensors = uses_numpy = False

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        self.uses_numpy |= function is Tensor.__array__
        return function(*arguments, **(keywords or {}))

    def around(self, function: Callable[[Any], Any]) -> Callable[[Any], Any]:
        def watched(subject: Any) -> Any:
            with self, warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*__array")  # NumPy's remarks on being given a tensor.
                answer = function(subject)
            self.has_tensors = torch.is_tensor(answer[0] if isinstance(answer, tuple) and answer else answer)
            return answer

        return watched
