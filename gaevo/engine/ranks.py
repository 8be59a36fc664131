"""One run across the processes that `torchrun` starts. Scores are few, so they cross by gloo whatever the device."""

import atexit
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from gaevo.core.errors import GaevoError

WORDS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


@dataclass(frozen=True)
class Ranks:
    """This process among `size`. Rank 0 leads, and alone writes."""

    rank: int = 0
    size: int = 1
    group: Any = None

    def broadcast[T](self, value: T) -> T:
        """What the leader passed."""
        box = [value]
        if self.size > 1:
            with _together():
                dist.broadcast_object_list(box, 0, self.group)
        return box[0]

    def all_gather[T](self, value: T) -> list[T]:
        """What each rank passed."""
        values = [value] * self.size
        if self.size > 1:
            with _together():
                dist.all_gather_object(values, value, self.group)
        return values

    def all_reduce(self, tensor: Tensor) -> Tensor:
        if self.size == 1:
            return tensor
        total = tensor.cpu()
        with _together():
            dist.all_reduce(total, group=self.group)
        return total.to(tensor.device)

    def require_same(self, tensors: Mapping[str, Tensor]) -> None:
        """Each rank breeds the population for itself. If they differed, scores would go to the wrong genomes."""
        if self.size == 1:
            return
        sums = self.all_gather([_checksum(tensor) for _, tensor in sorted(tensors.items())])
        if strays := [rank for rank, other in enumerate(sums) if other != sums[0]]:
            raise GaevoError(
                f"rank {strays[0]} has bred another population than rank 0. Give every rank the same kind of device, "
                "and let operators of your own draw only from what they are given."
            )

    def first_reason(self, reason: str | None) -> str | None:
        """Every rank stops if any has a reason to. Words cross only then."""
        if self.size == 1:
            return reason
        if not self.all_reduce(torch.tensor([reason is not None], dtype=torch.int32)):
            return None
        return next(filter(None, self.all_gather(reason)))


def _checksum(tensor: Tensor) -> int:
    """Of its bits as whole numbers, whose sum is the same on every device. Each row counts by its place."""
    rows = torch.atleast_2d(tensor).flatten(1).contiguous().view(WORDS[tensor.element_size()]).sum(1)
    return int((rows * torch.arange(1, len(rows) + 1, device=rows.device)).sum())


ALONE = Ranks()


@cache
def world() -> Ranks:
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or not {"RANK", "MASTER_ADDR"} <= os.environ.keys():
        return ALONE
    if dist.is_initialized():
        return Ranks(dist.get_rank(), dist.get_world_size(), dist.new_group(backend="gloo"))
    dist.init_process_group("gloo")
    atexit.register(dist.destroy_process_group)
    return Ranks(dist.get_rank(), dist.get_world_size())


@contextmanager
def _together() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise GaevoError("another rank has stopped, so this one stops too.") from error
