"""Traces a loop, builds it into a library with PyTorch's ahead-of-time compiler, and keeps that on disk."""

import hashlib
import logging
import platform
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_map, tree_unflatten

from gaevo.core.devices import LANES
from gaevo.core.tracing import is_compiling, transforming

OPTIONS = {
    "cpp.enable_floating_point_contract_flag": "fast",  # Fused multiply-add.
    # A small network's units stay in registers, and are not written out.
    "realize_reads_threshold": 200,
    "realize_acc_reads_threshold": 200,
    "realize_opcount_threshold": 1000,
    "cpp.enable_loop_tail_vec": LANES == 16,  # Before AVX-512, part of a vector is slower than single numbers.
    "cpp.min_chunk_size": 8192,  # Less than this is not worth sharing out among threads.
    "deterministic": True,  # A GPU's sums are not tuned by timing them, which would change their rounding.
    # These two only save time in compiling.
    "cpp.vec_isa_ok": True,
    "aot_inductor.enable_line_tables": False,
}


def options() -> dict[str, Any]:
    """Those of the `OPTIONS` that this PyTorch has. It refuses any other."""
    from torch._inductor import list_options

    known = list_options()
    return {name: value for name, value in OPTIONS.items() if name in known}


class Packing:
    """A nest of tensors as its largest, and one flat tensor of the rest for each dtype.

    The loop pays for each tensor that it carries, and it crashes if two of them turn out to be the same.
    """

    def __init__(self, nest: Any) -> None:
        tensors, self.layout = tree_flatten(nest)
        self.shapes = [tensor.shape for tensor in tensors]
        self.largest = max(range(len(tensors)), key=lambda index: tensors[index].numel())
        groups: dict[torch.dtype, list[int]] = {}
        for index, tensor in enumerate(tensors):
            if index != self.largest:
                groups.setdefault(tensor.dtype, []).append(index)
        self.groups = list(groups.values())

    def pack(self, nest: Any) -> list[Tensor]:
        """Each flat tensor ends in a spare number, so that it is never just a copy of another."""
        tensors = tree_flatten(nest)[0]
        pieces = [[*(tensors[n].reshape(-1) for n in group), tensors[group[0]].new_zeros(1)] for group in self.groups]
        return [tensors[self.largest].contiguous(), *map(_joined, pieces)]

    def unpack(self, packed: Sequence[Tensor], split: Any = torch.split_with_sizes) -> Any:
        tensors = [packed[0]] * len(self.shapes)
        for flat, group in zip(packed[1:], self.groups):
            for index, piece in zip(group, split(flat, [*(self.shapes[n].numel() for n in group), 1])):
                tensors[index] = piece.view(self.shapes[index])
        return tree_unflatten(tensors, self.layout)


def compiled_loop(condition: Any, body: Any, carried: Any, *given: Any, is_trusted: bool) -> Callable[..., Any]:
    """See `Compiler.loop`."""
    packing, (leaves, layout) = Packing(carried), tree_flatten(given)
    count, inputs = len(packing.groups) + 1, packing.pack(carried) + [tensor.contiguous() for tensor in leaves]

    def nested(flat: Sequence[Tensor]) -> list[Any]:
        return [packing.unpack(flat[:count]), *tree_unflatten(flat[count : count + len(leaves)], layout)]

    def turn(*flat: Tensor) -> tuple[Tensor, ...]:
        return tuple(tensor.clone() for tensor in packing.pack(body(*nested(flat))))

    def whole(*flat: Tensor) -> Any:
        places = step.graph.find_nodes(op="placeholder")
        writes = step.graph.find_nodes(op="call_function", target=torch.ops.aten.index_put_.default)
        written = ",".join(str(places.index(write.args[0])) for write in writes if write.args[0] in places)
        loop: Any = torch.ops.higher_order.while_loop
        return loop(going, step, flat[:count], flat[count:], **{"mutated_arg_indices": written} if written else {})

    for talkative in ("torch._inductor.ir", "torch.utils.cpp_extension"):
        logging.getLogger(talkative).setLevel(logging.ERROR)
    with transforming("compiling"), warnings.catch_warnings(action="ignore"):
        step, constants = _traced_purely(turn, inputs, is_trusted)
        inputs += constants
        going = _traced(lambda *flat: condition(*nested(flat)), inputs)
        shapes = [(x.shape, x.dtype, x.stride(), x.device) for x in inputs]
        machine = torch.__version__, platform.node(), torch.get_num_threads(), Path(__file__).read_bytes()
        folder = _cache() / hashlib.sha256(repr((step.code, going.code, shapes, machine)).encode()).hexdigest()[:32]
        if not folder.exists():
            _build(_traced(whole, inputs), [x.clone() for x in inputs], folder)
    runner = _runner(folder / "loop.so")

    def run(carried: Any, *given: Any, turns: int | None = None) -> Any:
        flat = packing.pack(carried) + [tensor.contiguous() for tensor in tree_flatten(given)[0]] + constants
        if [(x.shape, x.dtype) for x in flat] != [shape[:2] for shape in shapes]:  # The library would not notice.
            raise ValueError("a compiled loop was given other shapes than those that it was built for")
        # Copies, since eager code may round otherwise on a view, and a resumed run has none.
        return packing.unpack(runner.run(flat), torch.split_with_sizes_copy)

    run(*tree_map(torch.clone, (carried, *given)))  # Whatever cannot run fails now, and not in the search.
    return run


def compiled_body(body: Any, *arguments: Any, is_trusted: bool) -> Callable[..., Any]:
    """One turn of a loop as a few fused kernels, for a CUDA graph to repeat."""
    from torch._inductor import compile

    leaves, layout = tree_flatten(arguments)
    inputs, carried = [tensor.contiguous() for tensor in leaves], tree_flatten(arguments[0])[1]

    def turn(*flat: Tensor) -> list[Tensor]:
        return [tensor.contiguous() for tensor in tree_flatten(body(*tree_unflatten(flat, layout)))[0]]

    with transforming("compiling"), warnings.catch_warnings(action="ignore"):
        step, constants = _traced_purely(turn, inputs, is_trusted)
        compiled = compile(step, [tensor.clone() for tensor in inputs] + constants, options())

    def run(*arguments: Any) -> Any:
        return tree_unflatten(compiled(*[x.contiguous() for x in tree_flatten(arguments)[0]], *constants), carried)

    run(*tree_map(torch.clone, arguments))
    return run


def _joined(pieces: list[Tensor]) -> Tensor:
    """`torch.cat`, for which a compiled loop would make a view of each piece, at a higher cost than a small copy."""
    if not is_compiling() or (size := sum(map(len, pieces))) > 512:
        return torch.cat(pieces)
    flat, start = pieces[0].new_zeros(size), 0
    for piece in pieces:
        flat, start = flat.slice_scatter(piece, 0, start, start + len(piece)), start + len(piece)
    return flat


def _traced(function: Callable[..., Any], inputs: Sequence[Tensor]) -> Any:
    from torch.fx.experimental.proxy_tensor import make_fx

    examples = [torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device=x.device) for x in inputs]
    return make_fx(function, tracing_mode="fake", _allow_non_fake_inputs=True)(*examples)


def _traced_purely(function: Any, inputs: Sequence[Tensor], is_trusted: bool) -> tuple[Any, list[Tensor]]:
    """Its graph, and the tensors that it closes over. Unless it `is_trusted`, a second trace must give the same."""
    constants = _lift_constants(graph := _traced(function, inputs))
    if not is_trusted:
        others = _lift_constants(again := _traced(function, inputs))
        if again.code != graph.code or not all(torch.allclose(*pair, 0, 0, True) for pair in zip(constants, others)):
            raise ValueError("it does something else each time, by a counter or a generator of its own")
    return graph, constants


def _lift_constants(graph: Any) -> list[Tensor]:
    """Turn the tensors that a graph closes over into its last inputs, so that its code serves any data and seed."""
    inputs, constants, last = {}, [], graph.graph.find_nodes(op="placeholder")[-1]
    for node in list(graph.graph.nodes):
        if torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ()):
            raise ValueError("it draws from a generator, and not from the draws that it is given")
        if node.op == "get_attr":
            if node.target not in inputs:
                with graph.graph.inserting_after(last):
                    last = inputs[node.target] = graph.graph.placeholder(node.target)
                constants.append(getattr(graph, node.target))
            node.replace_all_uses_with(inputs[node.target])
            graph.graph.erase_node(node)
    graph.recompile()
    return constants


def _build(graph: Any, inputs: list[Tensor], folder: Path) -> None:
    """In a draft folder first, since other processes may be building the same."""
    from torch._inductor import aot_compile

    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder.parent) as draft:
        (made := Path(draft, "made")).mkdir()
        aot_compile(graph, tuple(inputs), options=options() | {"aot_inductor.output_path": f"{draft}/loop.so"})
        Path(draft, "loop.so").rename(made / "loop.so")
        for calls in Path(draft).glob("*.wrapper.json"):  # It lists those that go back to PyTorch, as Cholesky does.
            calls.rename(made / "loop.json")
        with suppress(OSError):  # The other process was first.
            made.rename(folder)


def _cache() -> Path:
    from torch._inductor.runtime.cache_dir_utils import cache_dir

    return Path(cache_dir(), "gaevo")


def _runner(path: Path) -> Any:
    runners: Any = torch._C._aoti
    return runners.AOTIModelContainerRunnerCpu(str(path), 1)
