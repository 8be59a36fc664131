"""Compiles a loop into one call, or else a function of the host's. Its time is kept apart from the search's."""

import time
from collections.abc import Callable
from types import FunctionType
from typing import Any

import torch
from torch import Tensor

from gaevo.core.errors import in_one_line
from gaevo.engine.loops import compiled_loop, options
from gaevo.engine.schedule import COMPILING
from gaevo.problems.budget import Halt


class Compiler:
    """What cannot be compiled runs as it is, and `warn` is told."""

    cost = COMPILING
    """Roughly, in seconds."""

    def __init__(self, warn: Callable[[str], None], is_trusted: bool) -> None:
        """`is_trusted` says that no code of the user's takes part, so that a loop need not be checked for purity."""
        self.is_trusted = is_trusted
        self.warn, self.seconds, self.graphs, self.works = warn, 0.0, 0, True
        self.signals: list[int] = []
        """Those that ask the run to stop, as they come."""
        self._failures: list[Exception] = []

    def loop(
        self,
        condition: Callable[..., Tensor],
        body: Callable[..., Any],
        *arguments: Any,
        check_every: int | None = None,
    ) -> Any:
        """`while condition(carried, *given): carried = body(carried, *given)` as a function of `(carried, *given)`.

        Those are nests of tensors, with the shapes of the `arguments`. `body` is traced, so it must be pure, except
        that it may write into rows of what is given. A tensor that it closes over must never change. If the loop
        cannot be compiled, this gives None.

        A call also says how many `turns` it takes. It may take fewer only if `check_every` is given, which divides
        them; then turns after its end must do no harm.
        """
        return self._attempt(compiled_loop, condition, body, *arguments)

    def _attempt(self, compile: Callable[..., Any], *arguments: Any) -> Any:
        start = time.perf_counter()
        try:
            return compile(*arguments, is_trusted=self.is_trusted) if self.works else None
        except Exception as error:  # Tracing and compiling fail in many ways, and none may end the run.
            self._report(error, can_go_on="C++ compiler" not in str(error))
            return None
        finally:
            self.seconds += time.perf_counter() - start

    def function(self, function: Any) -> Callable[..., Any]:
        """By `torch.compile`, which copes with Python that has effects, and so with the user's."""
        # Graphs are cached by code object, a few at most. With a copy, a sweep never runs out.
        copy = FunctionType(function.__code__.replace(), function.__globals__)
        start, compiled = time.perf_counter(), torch.compile(copy, backend=self._backend, dynamic=False)
        self.seconds += time.perf_counter() - start

        def timed(*arguments: Any) -> Any:
            known, start = self.graphs, time.perf_counter()
            result = (compiled if self.works else function)(*arguments)
            if self.graphs > known:
                self.seconds += time.perf_counter() - start
            if self._failures and self.works:
                self._report(self._failures[0], can_go_on=False)
            return result

        return timed

    def _backend(self, graph: Any, inputs: Any) -> Any:
        from torch._inductor import compile, exc

        self.graphs += 1
        try:
            return compile(graph, inputs, options())
        except (exc.InductorError, exc.InvalidCxxCompiler, exc.TritonMissing, exc.GPUTooOldForTriton) as error:
            self._failures.append(error)
            return graph.forward

    def _report(self, error: Exception, can_go_on: bool) -> None:
        if self.signals:  # Ctrl-C kills the C++ compiler too. Going on without it would change the run.
            raise Halt("signal")
        self.works, cause = can_go_on, in_one_line(error)
        if "DataDependent" in cause:
            cause = "Python reads a tensor's value, as by `if` or `.item()`."
        what = "a whole loop, so it compiles a generation's parts" if can_go_on else "here, so the run goes on eagerly"
        self.warn(f"PyTorch cannot compile {what}. {cause}")
