"""A CUDA device made of the CPU's memory. It is as strict as a real one, and says nothing of real kernels or speed."""

import traceback
from contextlib import contextmanager

import torch
from torch._C._functorch import get_unwrapped, is_batchedtensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from gaevo.core import devices
from gaevo.engine import graphs

CUDA = torch.device("cuda", 0)
READS = {"item", "tolist", "__bool__", "__int__", "__float__", "__index__", "equal", "allclose", "nonzero", "bincount"}
ANY_DEVICE = {"copy_", "__getitem__", "__setitem__", "expand_as", "__deepcopy__", "_has_compatible_shallow_copy_type"}


def memory(tensor):
    with torch._C.DisableTorchFunction():
        while is_batchedtensor(tensor):
            tensor = get_unwrapped(tensor)
        return tensor.untyped_storage()


def is_on_gpu(tensor):
    return getattr(memory(tensor), "is_on_gpu", False)


def tensors_in(nest):
    return [x for x in tree_leaves(list(nest) if isinstance(nest, tuple) else nest) if isinstance(x, torch.Tensor)]


def put_on_gpu(result):
    for tensor in tensors_in(result):
        memory(tensor).is_on_gpu = True
    return result


class Generator(torch.Generator):
    device = CUDA


class Pretend(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.waits, self.captures, self.replays, self.current = [], 0, 0, []

    def wait(self):
        frames = [frame for frame in traceback.extract_stack(limit=6) if "/gaevo/" in frame.filename]
        self.waits.append(frames[-1].name if frames else None)

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        name, keywords = getattr(function, "__name__", ""), dict(keywords or {})
        if name == "__get__":
            answers = {"device": CUDA, "is_cpu": False, "is_cuda": True}
            attribute = getattr(function.__self__, "__name__", "")
            return answers[attribute] if attribute in answers and is_on_gpu(arguments[0]) else function(*arguments)
        if name in ("__set__", "device", "_parse_to", "untyped_storage"):
            return function(*arguments, **keywords)
        if name in ("to", "cpu", "cuda"):
            return self.moved(arguments[0], *arguments[1:] if name == "to" else [name], **keywords)
        tensors = tensors_in((arguments, keywords))
        on_gpu = any(map(is_on_gpu, tensors))
        if keywords.get("device") is not None and torch.device(keywords["device"]).type != "meta":
            wanted, keywords["device"] = torch.device(keywords["device"]).type == "cuda", "cpu"
            if name in ("tensor", "as_tensor"):
                return self.moved(function(*arguments, **keywords), CUDA if wanted else "cpu")
            on_gpu = wanted
        if keywords.get("generator") is not None and isinstance(keywords["generator"], Generator) != on_gpu:
            raise RuntimeError(f"{name} has a generator of another device")
        if not on_gpu:
            return function(*arguments, **keywords)
        if name in ("numpy", "__array__"):
            raise TypeError("a CUDA tensor cannot become an array")
        if name not in ANY_DEVICE and any(tensor.dim() and not is_on_gpu(tensor) for tensor in tensors):
            raise RuntimeError(f"{name} has tensors on two devices")
        if name == "__getitem__" and not is_on_gpu(arguments[0]):
            raise RuntimeError("a CPU tensor has a CUDA index")
        if name in READS or (name == "__getitem__" and any(x.dtype == torch.bool for x in tensors[1:])):
            self.wait()
        if name in ("copy_", "__setitem__", "__deepcopy__"):
            return function(*arguments, **keywords)
        return put_on_gpu(as_cuda_rounds(function, name, arguments, keywords))

    def moved(self, tensor, *arguments, copy=False, **keywords):
        device, dtype, non_blocking, _ = torch._C._nn._parse_to(*arguments, **keywords)
        wanted = is_on_gpu(tensor) if device is None else device.type == "cuda"
        if (moves := wanted != is_on_gpu(tensor)) and not non_blocking:
            self.wait()
        result = tensor.to(dtype or tensor.dtype, copy=copy or moves)
        return put_on_gpu(result) if wanted else result

    @contextmanager
    def device(self, device):
        self.current.append(device.index or 0)
        yield
        self.current.pop()

    def capture(self, work):
        """Like a CUDA graph, it runs no Python again, and uses the same memory each time."""
        waits = len(self.waits)
        with Recording() as recording:
            work()
        if self.waits[waits:]:
            raise RuntimeError(f"{self.waits[-1]} waits for the GPU, which cannot be captured")
        self.captures += 1

        def replay():
            self.replays += 1
            with torch._C.DisableTorchFunction(), torch.inference_mode():
                for operation, arguments, keywords, outputs in recording.calls:
                    for old, new in zip(outputs, tensors_in(operation(*arguments, **keywords))):
                        if old.data_ptr() != new.data_ptr():
                            old.copy_(new)

        return replay


class Recording(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    @classmethod
    def _should_skip_dynamo(cls):
        return False

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        with torch._C.DisableTorchFunction():
            result = operation(*arguments, **keywords or {})
            if operation.overloadpacket is not torch.ops.aten.squeeze_:  # The aliases keep the shapes of this moment.
                call = tree_map_only(
                    torch.Tensor, torch.ops.aten.alias, (arguments, keywords or {}, tensors_in(result))
                )
                self.calls.append((operation, *call))
        return result


def as_cuda_rounds(function, name, arguments, keywords):
    """It divides by a number by multiplying with its reciprocal."""
    if name in ("div", "__truediv__") and isinstance(arguments[1], int | float) and arguments[0].is_floating_point():
        return arguments[0] * (1 / arguments[1])
    if name == "mean" and arguments[0].numel():
        total = arguments[0].sum(*arguments[1:], **keywords)
        return total * (total.numel() / arguments[0].numel())
    return function(*arguments, **keywords)


@contextmanager
def pretend_cuda(monkeypatch, count=1):
    mode = Pretend()
    answers = {
        "is_available": lambda: True,
        "device_count": lambda: count,
        "get_device_capability": lambda index: (8, 6),
        "get_device_name": lambda index: "Pretend GPU",
        "get_arch_list": lambda: ["sm_75", "sm_80", "sm_90"],
        "current_device": lambda: (mode.current or [0])[-1],
        "device": mode.device,
        "init": lambda: None,
        "default_generators": [Generator() for _ in range(count)],
    }
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, answer)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    monkeypatch.setattr(devices, "free_bytes", lambda device: 2**34)
    monkeypatch.setattr(devices, "make_generator", lambda d: Generator() if d.type == "cuda" else torch.Generator())
    monkeypatch.setattr(graphs, "capture", mode.capture)
    with mode:
        yield mode
