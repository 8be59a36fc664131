"""Checkpoints and champions on disk: safetensors files with a note in JSON, and nothing to execute."""

import json
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from gaevo.errors import GaevoError
from gaevo.models.assembly import assemble, layer_names
from gaevo.runs.folder import CHAMPION, CHECKPOINT, FRONT, replacing, require_file
from gaevo.settings.check import Settings
from gaevo.state import State

FORMAT = 1


def save_checkpoint(folder: Path, state: State, settings: Settings, device: torch.device) -> None:
    _write(folder / CHECKPOINT, "checkpoint", state, {"settings": settings, "device": device.type})


def open_checkpoint(folder: Path) -> tuple[dict[str, Tensor], Settings, str]:
    """The state, the settings, and the type of device that the run was on."""
    tensors, note = _read(folder / CHECKPOINT, "checkpoint")
    return tensors, note["settings"], note["device"]


def save_champion(path: Path, genome: Tensor, champion: nn.Sequential | Tensor, about: Mapping[str, Any]) -> None:
    """The file describes its own layers, so it opens with no need of the problem or its data."""
    if isinstance(champion, Tensor):
        _write(path, "champion", {"genome": genome}, {"layers": None, "about": about})
    else:
        _write(
            path,
            "champion",
            {"genome": genome, **champion.state_dict()},
            {"layers": layer_names(champion), "about": about},
        )


def save_front(folder: Path, members: Tensor, champions: Iterable[nn.Sequential], about: Mapping[str, Any]) -> None:
    """`champions` are the members as networks, or none where they are only genomes."""
    tensors, layers = {"genomes": members}, []
    for index, network in enumerate(champions):
        tensors |= network.state_dict(prefix=f"{index}/")
        layers.append(layer_names(network))
    _write(folder / FRONT, "front", tensors, {"layers": layers, "about": about})


class Stored(NamedTuple):
    champion: nn.Sequential | Tensor
    genome: Tensor
    about: dict[str, Any]


def open_champion(place: Path, model: Callable[[dict[str, Any]], nn.Module | None], member: int | None) -> Stored:
    """From a run folder or an exported file. `model` makes the user's module, from what is known `about` it."""
    if (place / CHECKPOINT).exists() and not (place / CHAMPION).exists():
        raise GaevoError(f"the run in {place} has saved no champion yet. Let it go on, or resume it.")
    if member is None:
        tensors, note = _read(place if place.is_file() else place / CHAMPION, "champion")
        genome, layers = tensors["genome"], note["layers"]
    elif not (place / FRONT).is_file():
        raise GaevoError(f"{place} has no front to choose a member from: that takes several objectives.")
    else:
        tensors, note = _read(place / FRONT, "front")
        if member >= len(tensors["genomes"]):
            raise GaevoError(f"member is {member}, but the front's members are 0 to {len(tensors['genomes']) - 1}.")
        genome, layers = tensors["genomes"][member], note["layers"][member] if note["layers"] else None
        tensors = {name.removeprefix(f"{member}/"): tensor for name, tensor in tensors.items()}
    return Stored(genome if layers is None else assemble(layers, tensors, model(note["about"])), genome, note["about"])


def _write(path: Path, kind: str, values: Mapping[str, Tensor | float], note: dict[str, Any]) -> None:
    tensors, seen = {}, set()
    for name, value in values.items():
        if not isinstance(value, Tensor):
            value = torch.tensor(value, dtype=torch.int64 if isinstance(value, int) else torch.float64)
        memory = value.untyped_storage().data_ptr()  # The format refuses tensors that share theirs.
        tensors[name] = value.detach().to("cpu", copy=memory in seen).contiguous()
        seen.add(memory)
    with replacing(path) as draft:
        try:
            save_file(tensors, draft, {"gaevo": json.dumps({"kind": kind, "format": FORMAT, **note})})
        except SafetensorError as error:
            raise OSError(str(error).rpartition("error: ")[2]) from error


def _read(path: Path, kind: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    require_file(path)
    foreign = GaevoError(f"{path} is not a gaevo {kind}: something else wrote it.")
    try:
        with path.open("rb") as raw:
            opening = raw.read(10)
        with safe_open(path, "pt") as file:
            note = json.loads((file.metadata() or {}).get("gaevo", "{}"))
            if note.get("kind") != kind:
                raise foreign
            if note["format"] > FORMAT:
                raise GaevoError(
                    f"{path} has format {note['format']}, from a newer gaevo; this one reads up to "
                    f"format {FORMAT}. Upgrade gaevo."
                )
            # Copies, since the file is mapped and will be replaced.
            return {name: file.get_tensor(name).clone() for name in file.keys()}, note  # noqa: SIM118
    except OSError as error:
        raise GaevoError(f"cannot read {path}: {error.strerror or error}.") from None
    except (SafetensorError, json.JSONDecodeError):
        # The format opens with the header's length in eight bytes, and then the header's JSON.
        if b'\0\0\0\0{"'.startswith(opening[4:]):
            raise GaevoError(f"{path} is truncated or damaged. Copy it again, or use a backup.") from None
        raise foreign from None
