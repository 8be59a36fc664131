"""From the setting `start` to the genomes that a search begins with."""

from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from gaevo.core.errors import GaevoError
from gaevo.engine.start import checked_start
from gaevo.models.graph import Graph, graph_in
from gaevo.models.graph_layer import GraphLayer
from gaevo.models.source import Source
from gaevo.operators.initialisation import auto
from gaevo.problems.base import Problem
from gaevo.problems.genes import start_from
from gaevo.runs.storage import open_source
from gaevo.settings.check import Settings
from gaevo.settings.parts import bind

Given = Source | Tensor | nn.Module | dict[str, Any] | None
"""What the setting `start` gives."""


def open_start(start: Any) -> Given:
    if start is None or isinstance(start, str):
        return None if start is None else open_source(Path(start))
    if isinstance(start, dict | nn.Module):
        return start
    if isinstance(start, PathLike):
        return _open_result(start)
    rows = tree_map_only(Tensor, lambda tensor: tensor.detach().cpu().double().numpy(), start)
    try:
        return torch.from_numpy(np.array(rows, np.float64))
    except (TypeError, ValueError):
        raise GaevoError("start must be numbers: a genome, or a population whose rows are equally long.") from None


def _open_result(result: Any) -> Given:
    """Its folder may have gone, or may hold another champion by now."""
    with suppress(GaevoError):
        if torch.equal((genome := (source := open_source(Path(result))).tensors["genome"]), result.genome.to(genome)):
            return source
    if isinstance(result.best, dict):
        return result.best
    if not torch.is_tensor(result.model):
        lack = f"whose champion is no longer the one in {result.run_dir}" if result.run_dir else "with no run folder"
        raise GaevoError(
            f"start is a Result {lack}. Give a run folder, or its genome, which does not bring that run's scaling."
        )
    return result.genome.double()


def starting_genomes(settings: Settings, problem: Problem, given: Given) -> Tensor:
    """Those of `start`, or else the weights that a module of the user's came with, or else none."""
    space, model, trains = problem.space, problem.model, problem.workload.trained_weights > 0
    if isinstance(given, Source):
        # NEAT's champion, as the model of another algorithm, has such a layer too, but only a gene for each link.
        is_padded = (layer := given.only("graph", GraphLayer)) and given.genomes.shape[1] > len(layer.weights)
        if (isinstance(model, Graph) and not layer) or (is_padded and not isinstance(model, Graph)):
            raise GaevoError(
                "only one of this run and its start has algorithm=neat, so their genes mean other things. To tune the "
                "weights of NEAT's champion with another algorithm, give it as the model."
            )
        if isinstance(model, Graph):  # It may have had other padding.
            given = given._replace(genomes=model.genome_of(layer)[None])
        if given.genomes.shape[1] != space.size and not trains:
            raise GaevoError(
                f"the champion of start has {given.genomes.shape[1]:,} genes, but this search has {space.size:,}. Give "
                "this run the same model or genes as that one, whose settings are in its config.yaml."
            )
        genomes = checked_start(problem.genomes_from(given), space)
        if not trains:
            given.require_same_layers(problem.champion(genomes[0]))
        return genomes
    if isinstance(given, nn.Module):
        if not (isinstance(model, Graph) and graph_in(given)):
            raise GaevoError(
                "start is a module, which only NEAT's champion can be, under algorithm=neat. Give it as model."
            )
        given = model.genome_of(given)
    named = getattr(problem, "named", {})
    if isinstance(given, dict):
        given = start_from(named, given)
    elif given is not None and named and isinstance(settings["start"], list | tuple):
        raise GaevoError(f"start is a list, but these genes have names. Give a dict of {', '.join(named)}.")
    if given is not None:
        return checked_start(given, space)
    own = model.own_genome() if model and bind("init", settings["init"]).func is auto else None
    return torch.empty(0, space.size, dtype=space.dtype, device=space.device) if own is None else own[None]
