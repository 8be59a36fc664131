"""`load`."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

from torch import nn

from gaevo.core.users_code import gaevo_mode, users_mode
from gaevo.models.assembly import handed_over
from gaevo.models.factory import make_module
from gaevo.problems.genes import named_genes, values_of
from gaevo.runs.storage import Stored, open_champion
from gaevo.settings.check import checked_value
from gaevo.settings.compose import plain_value
from gaevo.settings.kinds import Whole
from gaevo.settings.parts import bind

Place = str | PathLike[str]
Module = nn.Module | Callable[..., nn.Module] | str | None


@gaevo_mode()
def load(run_dir: Place, model: Module = None, member: int | None = None) -> Any:
    """A run's champion on the CPU: a network in eval mode, or else the genome, or named genes as a dict.

    If the run evolved a module of your own, pass that again as `model`. It is copied, and not changed.
    `member` chooses another: from the front, with several objectives, or from the archive of a grid.
    """
    champion, genome, metadata = stored(run_dir, model, member)
    if named := named_genes(metadata.get("genes")):
        return values_of(named, genome.tolist())
    return genome.long() if metadata.get("kind") == "permutation" else users_mode().convert(handed_over(champion))


def stored(run_dir: Place, model: Module, member: int | None = None) -> Stored:
    def make(metadata: dict[str, Any]) -> nn.Module | None:
        if model is None:
            return None
        inputs, outputs = metadata.get("sizes", (None, None))
        return make_module(bind("model", {"_target_": model}), inputs, outputs, metadata.get("seed", 0))

    return open_champion(Path(run_dir).expanduser(), make, checked_value(plain_value(member), Whole | None, "member"))
