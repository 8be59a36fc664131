"""Turns the tensors of a file of format 1 into those of format 2. Its settings are read by `settings.migration`."""

import math
from typing import Any

import torch
from torch import Tensor

Tensors = dict[str, Tensor]

RENAMED = {  # By the start of a name. The first that fits is used.
    "algorithm.generation": "generation",
    "algorithm.": "state.algorithm.",
    "record.": "state.record.",
    "failures.infinite.": "state.infinite.",
    "failures.latest": "state.failures",
    "failures.in_a_row": "state.failed_in_a_row",
    "champion.": "archive.",
}
PACKED_SCORES = 2  # Format 1 kept a trained design's scores after its weights.


def from_format_1(kind: str, tensors: Tensors, note: dict[str, Any]) -> Tensors:
    if kind == "checkpoint":
        return _checkpoint(tensors, note["settings"]["problem"]["_target_"] == "gaevo.problems.tune.problem.Tune")
    is_design = (
        kind in ("champion", "front") and note["about"].get("sizes") == [None, None] and "integers" in note["about"]
    )
    return _unpacked(tensors, ["genome", "genomes"]) if is_design else tensors


def _checkpoint(old: Tensors, is_design: bool) -> Tensors:
    new = {}
    for name, tensor in old.items():
        before = next((start for start in RENAMED if name.startswith(start)), "")
        new[RENAMED.get(before, "") + name.removeprefix(before)] = tensor
    genome, cost = new.pop("archive.genome"), new.pop("archive.cost")
    if "archive.members" not in new and cost < math.inf:
        new["archive.members"], new["archive.costs"] = genome[None], cost[None]
    new["state.costs"], has_begun = new["state.algorithm.costs"], new["generation"] > 0
    if "state.algorithm.centre" in new:  # A strategy's own state has no costs.
        del new["state.algorithm.costs"]
    if not len(new.get("state.algorithm.walls.ordinary", ())):  # They are put up after the next generation.
        new = {name: tensor for name, tensor in new.items() if ".walls." not in name}
    for record in ("state.record.", "state.infinite."):
        if not len(new.get(record + "genome", ())):
            new.pop(record + "genome", None)
    new["failing"] = new.get("state.failed_in_a_row", torch.tensor(0)) > 0
    new.setdefault("validation_due", torch.tensor(False))
    new.setdefault("problem.budget.calls", new["evaluations"])
    new["problem.budget.has_searched"] = has_begun
    # A generation that was half finished is now bred otherwise. The best of it is in the record, and stays.
    if "unfinished.done" in new:
        new["evaluations"] = new["evaluations"] + new["unfinished.done"].sum()
    new = {name: tensor for name, tensor in new.items() if not name.startswith("unfinished.")}
    return _unpacked(new, ["archive.members", "archive.witnesses"]) if is_design else new


def _unpacked(tensors: Tensors, names: list[str]) -> Tensors:
    return tensors | {name: tensors[name][..., :-PACKED_SCORES].clone() for name in names if name in tensors}
