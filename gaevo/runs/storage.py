"""Checkpoints and champions on disk: safetensors files with a note in JSON, and nothing to execute."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from gaevo.errors import GaevoError
from gaevo.models.layers import assemble, layer_names
from gaevo.runs.folder import CHAMPION, CHECKPOINT, replacing, require_file
from gaevo.settings.check import Settings
from gaevo.state import State

FORMAT = 1


def save_checkpoint(folder: Path, state: State, settings: Settings, device: torch.device) -> None:
    _write(folder / CHECKPOINT, "checkpoint", state, {"settings": settings, "device": device.type})


def open_checkpoint(folder: Path) -> tuple[dict[str, Tensor], Settings, str]:
    """The state, the settings, and the type of device that the run was on."""
    tensors, note = _read(folder / CHECKPOINT, "checkpoint")
    return tensors, note["settings"], note["device"]


def save_champion(folder: Path, genome: Tensor, champion: nn.Sequential | Tensor) -> None:
    """The file describes its own layers, so it opens with no need of the problem or its data."""
    if isinstance(champion, Tensor):
        _write(folder / CHAMPION, "champion", {"genome": genome}, {"layers": None})
    else:
        tensors = {"genome": genome, **champion.state_dict()}
        _write(folder / CHAMPION, "champion", tensors, {"layers": layer_names(champion)})


def open_champion(folder: Path) -> nn.Sequential | Tensor:
    if (folder / CHECKPOINT).exists() and not (folder / CHAMPION).exists():
        raise GaevoError(f"the run in {folder} has saved no champion yet. Let it go on, or resume it.")
    tensors, note = _read(folder / CHAMPION, "champion")
    return tensors["genome"] if note["layers"] is None else assemble(note["layers"], tensors)


def _write(path: Path, kind: str, values: Mapping[str, Tensor | float], note: dict[str, Any]) -> None:
    tensors, seen = {}, set()
    for name, value in values.items():
        if not isinstance(value, Tensor):
            value = torch.tensor(value, dtype=torch.int64 if isinstance(value, int) else torch.float64)
        memory = value.untyped_storage().data_ptr()  # The format refuses tensors that share theirs.
        tensors[name] = value.to("cpu", copy=memory in seen).contiguous()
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
