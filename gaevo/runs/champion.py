"""Writes what a user takes away from a run: the champion, and with several objectives the front."""

import math
from pathlib import Path
from typing import Any

from torch import nn

from gaevo.core.picture import Picture
from gaevo.core.spreadsheets import as_csv
from gaevo.engine.archives import Archive, Front
from gaevo.runs.folder import CHAMPION, FRONT_TABLE, write_text
from gaevo.runs.storage import write_champion, write_front


def save_champion(folder: Path, archive: Archive) -> None:
    if not len(archive.members):
        return
    problem = archive.problem
    network = problem.champion(archive.members[0])
    if isinstance(archive, Front):
        networks: Any = map(problem.champion, archive.members) if isinstance(network, nn.Module) else ()
        write_front(folder, archive.members, networks, problem.metadata)
        rows = front_rows(archive)
        write_text(folder / FRONT_TABLE, as_csv(rows[0], map(as_cells, rows)))
    write_champion(folder / CHAMPION, problem.genome_in(archive.members[0]), network, problem.metadata)


def as_cells(row: dict[str, Any]) -> list[Any]:
    return [" ".join(map(str, x)) if isinstance(x, list) else x for x in row.values()]


def front_rows(front: Front) -> list[dict[str, Any]]:
    """Each member's number, validation objectives and design."""
    problem = front.problem
    names = [measure.name.replace(" ", "_") for measure in problem.objectives]
    return [
        {
            "member": index,
            **{n: None if math.isnan(x) else x for n, x in zip(names, scores)},
            **(problem.design(genome) or {}),
        }
        for index, (genome, scores) in enumerate(zip(front.members, front.scores.tolist()))
    ]


def front_picture(front: Front) -> Picture:
    first, second = front.problem.objectives[:2]
    return Picture("The front, on validation", second.name, first.name, points=front.scores.T[[1, 0]].tolist())
