"""`export`: the champion as a file that needs no gaevo."""

import json
import logging
import warnings
from contextlib import redirect_stdout
from importlib.util import find_spec
from io import StringIO
from pathlib import Path

import torch
from torch import Tensor, nn

from gaevo.api.loading import Module, Place, stored
from gaevo.core.errors import GaevoError, needs_extra
from gaevo.core.users_code import gaevo_mode
from gaevo.models.layers import adjustment_of
from gaevo.models.recurrent import Remembering
from gaevo.runs.folder import ARCHIVE, CHAMPION, CHECKPOINT, FRONT, replacing, write_text
from gaevo.runs.storage import write_champion


@gaevo_mode()
def export(
    run_dir: Place, file: Place, model: Module = None, member: int | None = None, example: Tensor | None = None
) -> list[Path]:
    """Write the champion to `file`, .onnx or .safetensors, and a table's schema beside it. Gives what it wrote.

    ONNX needs an `example` of a few input rows where the run never saw their shape.
    """
    path = Path(file).expanduser()
    if path.suffix.lower() not in (".onnx", ".safetensors"):
        raise GaevoError(f"{path.name} must end in .onnx or .safetensors.")
    if path.name in (ARCHIVE, CHAMPION, CHECKPOINT, FRONT) and (path.parent / CHECKPOINT).exists():
        raise GaevoError(f"{path} belongs to a run. Choose another name.")
    champion, genome, metadata = stored(run_dir, model, member)
    if path.suffix.lower() == ".safetensors":
        write_champion(path, genome, champion, metadata, is_copy=True)
    elif isinstance(champion, Tensor):
        raise GaevoError("this champion is a genome and no network, so it has no ONNX form. Use .safetensors.")
    elif example is None and "input_shape" not in metadata:
        raise GaevoError("ONNX needs the inputs' shape. From Python, pass a few rows: gaevo.export(..., example=x).")
    else:
        if example is None:
            example = torch.zeros(3, *metadata["input_shape"], dtype=torch.int64 if metadata.get("integers") else None)
        floats = torch.float64 if "offsets" in metadata else torch.float32
        _write_onnx(champion, example.to(floats) if example.is_floating_point() else example, path)
    if "table" not in metadata:
        return [path]
    schema = path.with_suffix(".schema.json")
    adjustment = adjustment_of(champion).tolist()
    described = metadata["table"] | ({"adjustment": adjustment} if adjustment[1:] else {})
    write_text(schema, json.dumps(described, indent=2, ensure_ascii=False) + "\n")
    return [path, schema]


def _write_onnx(network: nn.Module, example: Tensor, path: Path) -> None:
    if not find_spec("onnxscript"):
        raise needs_extra("ONNX", "onnx")
    for talkative in ("torch.onnx", "onnx_ir"):
        logging.getLogger(talkative).setLevel(logging.ERROR)
    examples = (example, torch.zeros(len(example), network.memory)) if isinstance(network, Remembering) else (example,)
    names = {
        "input_names": ["inputs", "memory"][: len(examples)],
        "output_names": ["outputs", "next_memory"][: len(examples)],
        "dynamic_shapes": [{0: "rows"}] * len(examples),
    }
    with warnings.catch_warnings(), redirect_stdout(StringIO()):
        warnings.simplefilter("ignore")
        try:
            program = torch.onnx.export(network, examples, dynamo=True, verbose=False, **names)  # type: ignore[arg-type]
        except torch.onnx.OnnxExporterError as error:
            cause = str(error.__cause__ or error).splitlines()[0]
            raise GaevoError(f"PyTorch cannot put this module into ONNX: {cause} Use .safetensors.") from None
    assert program is not None
    with replacing(path) as draft:
        program.save(draft, external_data=False)
