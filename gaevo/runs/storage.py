"""Checkpoints and champions on disk: safetensors files with a note in JSON, and nothing to execute."""

import json
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from gaevo.core.devices import require_memory
from gaevo.core.draws import stream_seed
from gaevo.core.errors import GaevoError
from gaevo.core.space import LARGE
from gaevo.models.assembly import OWN, assemble, layer_names, own_layer
from gaevo.models.probe import Probe, probe, require_same_answers
from gaevo.models.source import Source
from gaevo.models.stored_weights import checksum, frozen_of, state_without
from gaevo.runs.folder import ARCHIVE, CHAMPION, CHECKPOINT, FRONT, RESULT, ROWS, replacing, require_file
from gaevo.runs.migration import from_format_1
from gaevo.settings.check import Settings

FORMAT = 3


class Checkpoint(NamedTuple):
    state: dict[str, Any]
    settings: Settings
    device: str
    """The type of device that the run was on."""

    notices: list[str]


def save_checkpoint(folder: Path, checkpoint: Checkpoint) -> None:
    note = checkpoint._asdict()
    _write(folder / CHECKPOINT, "checkpoint", note.pop("state"), note)


def open_checkpoint(folder: Path) -> Checkpoint:
    tensors, note = _read(folder / CHECKPOINT, "checkpoint")
    return Checkpoint(tensors, note["settings"], note["device"], note.get("notices", []))


def write_champion(
    path: Path, genome: Tensor, champion: nn.Sequential | Tensor, metadata: Mapping[str, Any], is_copy: bool = False
) -> None:
    """The file describes its own layers, so it opens with no need of the problem or its data.

    One that `is_copy` of a run's is for use elsewhere, and has every weight under each of its names.
    """
    metadata = {name: value for name, value in metadata.items() if not (is_copy and name == "frozen")}
    if isinstance(champion, Tensor):
        _write(path, "champion", {"genome": genome}, {"layers": None, "about": metadata})
        return
    note = {"layers": layer_names(champion), "about": metadata, "probe": _probe(champion, metadata)}
    tensors, module = _tensors_of(champion, metadata), own_layer(champion)
    genes = {id(x) for x in module.parameters() if x.requires_grad} if module else set()
    names = [name for name, x in champion.named_parameters() if id(x) in genes and name in tensors]
    # A large genome is not written twice. It is those tensors, one after another, unless they have been rounded.
    if sum(tensors[name].nbytes for name in names) == genome.nbytes and len(genome) > LARGE and not is_copy:
        _write(path, "champion", tensors, note | {"genes": names})
    else:
        _write(path, "champion", {"genome": genome, **tensors}, note, has_aliases=not is_copy)


def write_front(folder: Path, members: Tensor, champions: Iterable[nn.Sequential], metadata: Mapping[str, Any]) -> None:
    """`champions` are the members as networks, or none where they are only genomes."""
    tensors, layers, probes = {"genomes": members}, [], []
    for index, network in enumerate(champions):
        tensors |= _tensors_of(network, metadata, f"{index}/")
        layers.append(layer_names(network))
        probes.append(_probe(network, metadata))
    _write(folder / FRONT, "front", tensors, {"layers": layers, "about": metadata, "probes": probes})


def write_archive(folder: Path, genomes: Tensor, first: nn.Sequential | Tensor, metadata: Mapping[str, Any]) -> None:
    """The members differ only in their genomes, so the `first` alone is written as a network."""
    tensors, note = {"genomes": genomes}, dict[str, Any](layers=None, about=metadata)
    if isinstance(first, nn.Sequential):
        tensors |= _tensors_of(first, metadata)
        evolving = [name for name, x in first.named_parameters() if x.requires_grad]
        note |= {"layers": layer_names(first), "probe": _probe(first, metadata), "evolving": evolving}
    _write(folder / ARCHIVE, "archive", tensors, note)


class Stored(NamedTuple):
    champion: nn.Sequential | Tensor
    genome: Tensor
    metadata: dict[str, Any]


def open_champion(place: Path, model: Callable[[dict[str, Any]], nn.Module | None], member: int | None) -> Stored:
    """From a run folder or an exported file. `model` makes the user's module, from what is known about it."""
    if member is None:
        tensors, note = _read_champion(place)
        genome, layers, answers = tensors["genome"], note["layers"], note.get("probe")
    elif (place / ARCHIVE).is_file():
        tensors, note = _read_members(place / ARCHIVE, "archive", member)
        genome, layers, answers = tensors["genomes"][member].clone(), note["layers"], note.get("probe")
    elif not (place / FRONT).is_file():
        raise GaevoError(f"{place} has no members to choose from: that takes several objectives, or a grid.")
    else:
        tensors, note = _read_members(place / FRONT, "front", member)
        genome, layers = tensors["genomes"][member], note["layers"][member] if note["layers"] else None
        tensors = {name.removeprefix(f"{member}/"): tensor for name, tensor in tensors.items()}
        answers = note["probes"][member] if note.get("probes") else None
    if layers is None:
        return Stored(genome, genome, note["about"])
    network = assemble(layers, tensors, model(note["about"]), note["about"])
    if OWN in layers:
        require_same_answers(network[layers.index(OWN) - 1], answers)
    evolving = [network.get_parameter(name) for name in note.get("evolving", [])]
    for parameter, genes in zip(evolving, genome.split([x.numel() for x in evolving]) if evolving else ()):
        parameter.data = genes.view_as(parameter).to(parameter, copy=True)
    return Stored(network, genome, note["about"])


def open_source(place: Path) -> Source:
    """The champion in a run folder or a file, to start from."""
    if not place.exists():
        raise GaevoError(f"start is {place}, but there is no such run folder or file.")
    tensors, note = _read_champion(place)
    genomes = _read(place / FRONT, "front")[0]["genomes"] if (place / FRONT).is_file() else tensors["genome"][None]
    if (place / ROWS).is_file():
        tensors |= _read(place / ROWS, "list of rows")[0]
    if "held_out_seed" not in note["about"] and (place / RESULT).is_file():  # An earlier release has them there.
        result = json.loads((place / RESULT).read_bytes())
        note["about"] |= {
            "held_out_seed": stream_seed(result["seed"], "held out"),
            "fingerprint": result["data_checksum"],
        }
    return Source(genomes, tensors, note)


def save_row_marks(folder: Path, marks: Tensor) -> None:
    _write(folder / ROWS, "list of rows", {"row_marks": marks}, {})


def save_source(path: Path, source: Source) -> None:
    note = {name: value for name, value in source.note.items() if name in ("layers", "about", "probe", "genes")}
    _write(path, "champion", {n: x for n, x in source.tensors.items() if n != "genome" or "genes" not in note}, note)


def _read_champion(place: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    if (place / CHECKPOINT).exists() and not (place / CHAMPION).exists():
        raise GaevoError(f"the run in {place} has saved no champion yet. Let it go on, or resume it.")
    return _read(place if place.is_file() else place / CHAMPION, "champion")


def _read_members(path: Path, kind: str, member: int) -> tuple[dict[str, Tensor], dict[str, Any]]:
    tensors, note = _read(path, kind)
    if member >= len(tensors["genomes"]):
        raise GaevoError(f"member is {member}, but the {kind}'s members are 0 to {len(tensors['genomes']) - 1}.")
    return tensors, note


def _probe(network: nn.Sequential, metadata: Mapping[str, Any]) -> Probe | None:
    module = own_layer(network)
    return probe(module, metadata["probe_inputs"]) if module is not None and metadata.get("probe_inputs") else None


def _tensors_of(network: nn.Sequential, metadata: Mapping[str, Any], prefix: str = "") -> dict[str, Tensor]:
    """Without the frozen weights, if the `metadata` has their checksum."""
    module = own_layer(network)
    return state_without(network, [*frozen_of(module).values()] if module and "frozen" in metadata else [], prefix)


def _write(
    path: Path, kind: str, values: Mapping[str, Tensor | float], note: dict[str, Any], has_aliases: bool = True
) -> None:
    """If it `has_aliases`, a large tensor that has several names is written once."""
    tensors, firsts, aliases = {}, dict[Any, str](), {}
    for name, value in values.items():
        if not isinstance(value, Tensor):
            value = torch.tensor(value, dtype=None if isinstance(value, int) else torch.float64)  # A bool stays one.
        identity = value.data_ptr(), value.numel(), value.dtype
        if (
            has_aliases
            and value.numel() > LARGE
            and value.is_contiguous()
            and firsts.setdefault(identity, name) != name
        ):
            aliases[name] = firsts[identity], list(value.shape)
        else:
            tensors[name] = value.detach().cpu().contiguous()
    end = 0
    for name, tensor in sorted(tensors.items(), key=lambda item: item[1].data_ptr()):
        if tensor.data_ptr() < end or not tensor.numel():  # The format refuses tensors that share memory.
            tensors[name] = tensor.clone()
        end = max(end, tensor.data_ptr() + tensor.nbytes)
    note = {"kind": kind, "format": FORMAT, "checksum": checksum(tensors), **note} | (
        {"aliases": aliases} if aliases else {}
    )
    with replacing(path) as draft:
        try:
            save_file(tensors, draft, {"gaevo": json.dumps(note)})
        except SafetensorError as error:
            raise OSError(str(error).rpartition("error: ")[2]) from error


def _read(path: Path, kind: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    require_file(path)
    require_memory(path.stat().st_size // 2, torch.device("cpu"), f"opening {path}", "Free some, or move the run.")
    foreign = GaevoError(f"{path} is not a gaevo {kind}: something else wrote it.")
    damaged = GaevoError(f"{path} is truncated or damaged. Copy it again, or use a backup.")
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
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except OSError as error:
        raise GaevoError(f"cannot read {path}: {error.strerror or error}.") from None
    except (SafetensorError, json.JSONDecodeError):
        # The format opens with the header's length in eight bytes, and then the header's JSON.
        raise (damaged if b'\0\0\0\0{"'.startswith(opening[4:]) else foreign) from None
    if "checksum" in note and note["checksum"] != checksum(tensors):
        raise damaged
    tensors |= {name: tensors[other].view(shape) for name, (other, shape) in note.get("aliases", {}).items()}
    if "genes" in note:
        tensors["genome"] = torch.cat([tensors[name].flatten() for name in note["genes"]])
        pieces = tensors["genome"].split([tensors[name].numel() for name in note["genes"]])
        tensors |= {name: piece.view_as(tensors[name]) for name, piece in zip(note["genes"], pieces)}
    return from_format_1(kind, tensors, note) if note["format"] == 1 else tensors, note
