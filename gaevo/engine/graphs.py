"""Captures a loop's body as a CUDA graph, so that its many small kernels are one launch."""

import gc
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from gaevo.core.errors import in_one_line
from gaevo.core.run_axis import mapped
from gaevo.core.state import are_identical
from gaevo.engine.compiling import Compiler
from gaevo.engine.loops import compiled_body


def capture(work: Callable[[], None]) -> Callable[[], None]:
    """Record the kernels that `work` launches. The result launches them again, on the same memory."""
    here = torch.cuda.current_stream()
    aside = _side_stream(here.device)
    aside.wait_stream(here)
    with torch.cuda.stream(aside), _without_collection():
        work()  # Libraries set themselves up for a stream on first use, which cannot be recorded.
        aside.synchronize()
        try:
            graph = _recorded(work)
        except RuntimeError:  # PyTorch's generator refuses to draw until some capture has ended well.
            _recorded(partial(torch.zeros, 1, device=here.device))
            raise
    here.wait_stream(aside)
    return graph.replay


def _recorded(work: Callable[[], object]) -> torch.cuda.CUDAGraph:
    """Not by `torch.cuda.graph`, which stays on its own stream if the capture fails."""
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin(capture_error_mode="thread_local")
    try:
        work()
    finally:
        graph.capture_end()
    return graph


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """The default stream cannot be captured. Each other one keeps memory of its own, so there is only this one."""
    return torch.cuda.Stream(device)


@contextmanager
def _without_collection() -> Iterator[None]:
    """Freeing an earlier graph in the middle of a capture would spoil it, so garbage is collected beforehand."""
    was_enabled = gc.isenabled()
    gc.collect()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Graphs(Compiler):
    """A graph launches the kernels that eager code does, so a run is the same with it or without."""

    cost = 1.0

    def loop(
        self,
        condition: Callable[..., Tensor],
        body: Callable[..., Any],
        *arguments: Any,
        check_every: int | None = None,
    ) -> Any:
        """As `Compiler.loop`. The graph is captured on the first call, and its replay is checked against eager code."""
        eager = _Loop(condition, body, check_every)
        graph: _Graph | None = None

        def run(carried: Any, *given: Any, turns: int) -> Any:
            nonlocal graph
            if not self.works:
                return eager(carried, given, turns)
            if graph:
                return graph(carried, given, turns)
            twins, result = mapped(torch.clone, given), eager(carried, given, turns)
            began = time.perf_counter()
            try:
                graph = _Graph(eager, carried, twins)
                if not are_identical([graph(carried, twins, turns), twins], [result, given]):
                    raise ValueError("its first replay differs from the eager code")
            except Exception as error:  # Capturing fails in many ways, and none may end the run.
                self.works, graph = False, None
                self.warn(f"A CUDA graph cannot be used here, so kernels are launched one by one. {in_one_line(error)}")
            self.seconds += time.perf_counter() - began
            return result

        return run

    def function(self, function: Any) -> Callable[..., Any]:
        """Only loops are captured. A function that scores one of several blocks keeps the GPU busy already."""
        return function


class FusedGraphs(Graphs):
    """Fuses the body's kernels first. A compiled loop would ask the host at each turn whether to go on."""

    cost, function = Compiler.cost, Compiler.function

    def loop(self, condition: Any, body: Any, *arguments: Any, check_every: int | None = None) -> Any:
        fused = self._attempt(compiled_body, body, *arguments)
        return fused and super().loop(condition, fused, *arguments, check_every=check_every)


class _Loop(NamedTuple):
    condition: Callable[..., Tensor]
    body: Callable[..., Any]
    check_every: int | None

    def __call__(self, carried: Any, given: Any, turns: int, advance: Callable[..., Any] | None = None) -> Any:
        for done in range(0, turns, self.check_every or 1):
            if done and self.check_every and not self.condition(carried, *given):
                break
            carried = (advance or self.advance)(carried, given)
        return carried

    def advance(self, carried: Any, given: Any) -> Any:
        """The turns that one graph holds."""
        for _ in range(self.check_every or 1):
            carried = self.body(carried, *given)
        return carried


class _Graph:
    """A captured loop, and the memory that it works on."""

    def __init__(self, loop: _Loop, carried: Any, given: Any) -> None:
        with torch.inference_mode(False):  # Ordinary tensors count the times that they are written to.
            own = mapped(partial(torch.clone, memory_format=torch.contiguous_format), (carried, given))
        self.loop, (self.carried, self.given) = loop, own
        versions = [tensor._version for tensor in tree_leaves(self.given)]
        self.launch = capture(self._work)
        self.written = [n for n, tensor in enumerate(tree_leaves(self.given)) if tensor._version != versions[n]]

    def __call__(self, carried: Any, given: Any, turns: int) -> Any:
        _copy((self.carried, self.given), (carried, given))
        self.loop(self.carried, self.given, turns, self._replay)
        for index in self.written:
            tree_leaves(given)[index].copy_(tree_leaves(self.given)[index])
        return mapped(torch.clone, self.carried)

    def _work(self) -> None:
        # A result may be a view of the memory that another is about to be written into.
        own = {_memory(tensor) for tensor in tree_leaves(self.carried)}
        after = self.loop.advance(self.carried, self.given)
        _copy(self.carried, mapped(lambda tensor: tensor.clone() if _memory(tensor) in own else tensor, after))

    def _replay(self, carried: Any, given: Any) -> Any:
        self.launch()
        return carried


def _copy(targets: Any, sources: Any) -> None:
    """From one nest of tensors into another, with one kernel for each dtype."""
    pairs: defaultdict[torch.dtype, list[tuple[Tensor, Tensor]]] = defaultdict(list)
    mapped(lambda target, source: pairs[target.dtype].append((target, source)), targets, sources)
    for alike in pairs.values():
        torch._foreach_copy_([target for target, _ in alike], [source for _, source in alike])


def _memory(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()
