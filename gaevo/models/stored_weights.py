"""Which of a module's tensors a run stores, and how they get back into it. Many frozen ones leave only a checksum."""

import zlib
from collections.abc import Collection, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from gaevo.core.errors import GaevoError

FEW_FROZEN = 2**20  # Bytes. So few are stored whole, since they may be random ones that cannot be made again.
OTHER_MODEL = "this model is not the one that the run evolved"


def checksum(tensors: Mapping[str, Tensor]) -> int:
    """CRC-32 of each tensor's name and then its bytes, in the order of the names."""
    total = 0
    for name in sorted(tensors):
        total = zlib.crc32(name.encode(), total)
        if size := tensors[name].numel():  # A lone number counts as contiguous whatever its stride.
            numbers = tensors[name].detach().cpu().contiguous().as_strided((size,), (1,))
            total = zlib.crc32(numbers.view(torch.uint8).numpy().data, total)
    return total


def frozen_of(module: nn.Module) -> dict[str, Tensor]:
    return {name: parameter for name, parameter in module.named_parameters() if not parameter.requires_grad}


def has_many_frozen(module: nn.Module) -> bool:
    return sum(parameter.nbytes for parameter in frozen_of(module).values()) > FEW_FROZEN


def state_without(module: nn.Module, left_out: Collection[Tensor], prefix: str = "") -> dict[str, Tensor]:
    identities, entries = set(map(id, left_out)), module.state_dict(prefix=prefix, keep_vars=True)
    return {name: tensor.detach() for name, tensor in entries.items() if id(tensor) not in identities}


def fill(
    module: nn.Module, tensors: Mapping[str, Any], frozen: int | None = None, spared: Collection[str] = ()
) -> None:
    """Give the module these `tensors`, in their dtype and in new memory.

    Its other parameters, apart from those that are `spared`, must have the checksum `frozen`.
    """
    own = module.state_dict(keep_vars=True)
    for name in own.keys() & tensors.keys():
        own[name].data = torch.empty(own[name].shape, dtype=tensors[name].dtype, device=own[name].device)
    try:
        missing, unexpected = module.load_state_dict(tensors, strict=False)
    except RuntimeError as error:
        raise GaevoError(f"{OTHER_MODEL}: {' '.join(str(error).split())}") from None
    known = {id(own[name]) for name in (*tensors, *spared) if name in own}
    others = {name: parameter for name, parameter in module.named_parameters() if id(parameter) not in known}
    known |= set() if frozen is None else set(map(id, others.values()))
    missing = [name for name in missing if id(own[name]) not in known]
    if unexpected or missing:
        raise GaevoError(f"{OTHER_MODEL}: it {'lacks' if unexpected else 'also has'} {(unexpected or missing)[0]}.")
    if frozen is not None and checksum(others) != frozen:
        raise GaevoError(
            f"{OTHER_MODEL}: its frozen weights differ. The run has only their checksum, so it needs the very same, "
            "in the same dtype, and with the same ones frozen."
        )
