"""Which device a run uses, and how much fits on it."""

import gc
import multiprocessing
import os
import sys
from pathlib import Path

import psutil
import torch

from gaevo.core.errors import GaevoError

CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
LIBRARY_BYTES = 2**26
THREAD_BYTES = 2**26 + 2**23  # A malloc arena and a stack.
SMALL_BYTES = 2**20  # Not worth the time that it takes to check.
LANES = 16 if torch.backends.cpu.get_cpu_capability() == "AVX512" else 8  # Numbers in a vector register.


def find_device(name: str) -> torch.device:
    count = torch.cuda.device_count() if name != "cpu" and torch.cuda.is_available() else 0
    device = torch.device(("cuda" if count else "cpu") if name == "auto" else name)
    if count > 1 and device.index is None and (turn := _turn()) is not None:
        device = torch.device("cuda", turn % count)
    if device.type == "cuda" and (device.index or 0) >= count:
        found = f"only {count} CUDA device(s), numbered from 0" if count else "no CUDA device"
        raise GaevoError(f"device is {name}, but PyTorch {torch.__version__} finds {found}. Use device=cpu.")
    return device


def _turn() -> int | None:
    """This process's number among torchrun's ranks or joblib's workers, which take the GPUs in turn."""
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
