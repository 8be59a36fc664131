"""`torch.compile`, with its time kept apart from the search's."""

import time
from collections.abc import Callable
from types import FunctionType
from typing import Any

import torch


class Compiler:
    def __init__(self, warn: Callable[[str], None]) -> None:
        self.warn = warn
        self.seconds = 0.0
        self.graphs = 0
        self.works = True

    def __call__(self, function: Any) -> Callable[..., Any]:
        """`function`, compiled on first use; or as it is, if this machine cannot compile."""
        # Graphs are cached by code object, a few at most. With a copy, a sweep never runs out.
        copy = FunctionType(function.__code__.replace(), function.__globals__)
        compiled = torch.compile(copy, backend=self._backend, dynamic=False)

        def timed(*arguments: Any) -> Any:
            known, start = self.graphs, time.perf_counter()
            result = (compiled if self.works else function)(*arguments)
            if self.graphs > known:
                self.seconds += time.perf_counter() - start
            return result

        return timed

    def _backend(self, graph: Any, inputs: Any) -> Any:
        from torch._inductor import compile, exc

        self.graphs += 1
        try:
            return compile(graph, inputs, {"cpp.enable_floating_point_contract_flag": "fast"})  # Fused multiply-add.
        except (exc.InductorError, exc.InvalidCxxCompiler, exc.TritonMissing, exc.GPUTooOldForTriton) as error:
            self.works = False
            self.warn(f"PyTorch cannot compile here, so the run goes on eagerly. {str(error).splitlines()[0]}")
            return graph.forward
