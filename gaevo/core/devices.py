"""Which device a run uses, and how much fits on it."""

import gc
import multiprocessing
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil
import torch

from gaevo.core.errors import GaevoError

CPU = torch.device("cpu")
BUILDS = "https://pytorch.org/get-started/locally"
CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
LIBRARY_BYTES = 2**26
THREAD_BYTES = 2**26 + 2**23  # A malloc arena and a stack.
SMALL_BYTES = 2**20  # Not worth the time that it takes to check.
LANES = 16 if torch.backends.cpu.get_cpu_capability() == "AVX512" else 8  # Numbers in a vector register.


def find_device(name: str) -> torch.device:
    """Here `auto` is a GPU if one can be used. Whether the work is worth one is for the caller to judge."""
    count = usable_gpus() if name != "cpu" else 0
    device = torch.device(("cuda" if count else "cpu") if name == "auto" else name)
    if count > 1 and device.index is None and (turn := _turn()) is not None:
        device = torch.device("cuda", turn % count)
    if device.type == "cuda" and (device.index or 0) >= count:
        raise GaevoError(f"device is {name}, but PyTorch {torch.__version__} {_lack(count)} Or use device=cpu.")
    return device


def usable_gpus() -> int:
    """How many GPUs there are, up to the first for which this PyTorch has no kernels."""
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    return next((index for index in range(count) if not _has_kernels(index)), count)


@contextmanager
def using(device: torch.device) -> Iterator[None]:
    """Makes the user's `.cuda()` mean this device, and its convolutions as exact as they are on the CPU."""
    if device.type != "cuda":
        yield
        return
    cudnn: Any = torch.backends.cudnn
    before = cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision
    cudnn.allow_tf32 = False  # This sets both. Reading it would raise if the user had set those two apart.
    try:
        with torch.cuda.device(device):
            yield
    finally:
        cudnn.allow_tf32 = before == ("tf32", "tf32")
        cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision = before


def _has_kernels(index: int) -> bool:
    """A card runs code for an earlier card of its own generation, and compiles PTX for any earlier one."""
    capability, built = torch.cuda.get_device_capability(index), " ".join(torch.cuda.get_arch_list())
    targets = [(kind, (int(major), int(minor))) for kind, major, minor in re.findall(r"(sm|compute)_(\d+)(\d)", built)]
    runs = any(target <= capability and (kind == "compute" or target[0] == capability[0]) for kind, target in targets)
    return runs or not targets  # AMD's cards have names of another form.


def _lack(usable: int) -> str:
    if not torch.backends.cuda.is_built():
        return f"is built for the CPU alone. Uninstall it, and install one with CUDA as {BUILDS} says."
    if torch.cuda.is_available() and usable < torch.cuda.device_count():
        return f"has no kernels for the {torch.cuda.get_device_name(usable)}. Install a build that has, from {BUILDS}."
    if usable:
        return f"finds only {usable} CUDA device(s), numbered from 0. Choose one of those."
    return "finds no CUDA device. Check the driver with nvidia-smi, and CUDA_VISIBLE_DEVICES."


def _turn() -> int | None:
    """This process's number among torchrun's ranks or a launcher's workers, which take the GPUs in turn."""
    worker = multiprocessing.current_process().name.partition("LokyProcess-")[2]
    number = os.environ.get("LOCAL_RANK", worker)
    return int(number) if number.isdigit() else None


def make_generator(device: torch.device) -> torch.Generator:
    return torch.Generator(device)


def block_floats(device: torch.device) -> int:
    """How many numbers to work on at once: what a CPU keeps in cache, or what keeps a GPU busy."""
    return 2**21 if device.type == "cpu" else 2**26


def free_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    process = psutil.Process()
    free, used = psutil.virtual_memory().available, process.memory_info()
    if CONTAINER_LIMIT.exists() and (limit := CONTAINER_LIMIT.read_text().strip()).isdigit():
        free = min(free, int(limit) - used.rss)
    if sys.platform == "linux":  # `ulimit -v` and `ulimit -d`. They count what threads and libraries have yet to map.
        unmapped = LIBRARY_BYTES + THREAD_BYTES * torch.get_num_threads()
        for resource, mapped in [(psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)]:
            if (most := process.rlimit(resource)[0]) != psutil.RLIM_INFINITY:
                free = min(free, most - mapped - unmapped)
    return max(0, free)


def require_memory(floats: int, device: torch.device, purpose: str, advice: str) -> None:
    """Refuse the run unless `floats` float32 numbers fit on `device`."""
    needed = 4 * floats
    if needed < SMALL_BYTES or needed <= free_bytes(device):
        return
    gc.collect()  # A failed run's traceback, or the user's own objects, may be holding an earlier population.
    if needed > (free := free_bytes(device)):
        raise GaevoError(
            f"{purpose} needs {needed / 1e9:,.2f} GB, but {device} has {free / 1e9:,.2f} GB free. {advice}"
        )
