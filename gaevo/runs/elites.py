"""What a user takes away from a run that has filled a grid."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from gaevo.algorithms.base import Algorithm, State
from gaevo.algorithms.diversity.base import QualityDiversity
from gaevo.algorithms.diversity.grid import Grid, entries_in
from gaevo.algorithms.diversity.retrials import LEAST_TRIALS, trials_in
from gaevo.core.constraints import INFEASIBLE
from gaevo.core.devices import CPU
from gaevo.core.errors import GaevoError
from gaevo.core.evaluation import Measure
from gaevo.core.picture import Picture
from gaevo.core.spreadsheets import as_csv
from gaevo.engine.search import Search
from gaevo.problems.base import Problem
from gaevo.runs.champion import as_cells
from gaevo.runs.folder import ARCHIVE_TABLE, write_text
from gaevo.runs.storage import write_archive

MOST_PIXELS = 200  # Along one side of the heat map.
MANY_OUTSIDE = 0.5  # Of the elites.


@dataclass(frozen=True, eq=False)
class Elites:
    """A result's `archive`: the filled cells of a grid, on the CPU, from the best. A row's number is its `member`."""

    genomes: Tensor = field(repr=False)
    """`[members, genes]`."""
    scores: Tensor = field(repr=False)
    """In the fitness. Under noise they are means over the `trials`, as the descriptors are."""
    descriptors: Tensor = field(repr=False)
    """`[members, descriptors]`."""
    cells: Tensor = field(repr=False)
    """`[members, descriptors]`: the number of each one's cell along each axis."""
    trials: Tensor | None = field(repr=False)
    """Under noise, how often each has been scored again. With 0, its figures are from the one score that chose it."""
    grid: list[list[float]]
    """`[low, high, cells]` for each descriptor."""
    coverage: float
    """The share of the cells that are filled."""
    qd_score: float
    """The sum of what each member gains on the `baseline`."""
    baseline: float
    """The score that counts as no gain."""

    def __len__(self) -> int:
        return len(self.scores)

    def nearest(self, descriptors: Sequence[float]) -> int:
        """The member in the cell of these `descriptors`; or if that is empty, in the nearest one that is not."""
        wanted, grid = torch.as_tensor(descriptors, dtype=torch.float64).flatten(), Grid(self.grid, CPU)
        if len(wanted) != len(self.grid) or wanted.isnan().any() or not len(self):
            raise GaevoError(f"nearest takes {len(self.grid)} numbers, and an archive that is not empty.")
        return int((self.cells - grid.places_of(wanted)).square().sum(1).argmin())


def elites_of(search: Search) -> Elites | None:
    """With those of a generation that was cut short, which the search itself takes in only once it is finished."""
    algorithm, state, unfinished = search.algorithm, search.state.algorithm, search.unfinished
    if isinstance(algorithm, QualityDiversity) and unfinished.done.any():
        state, device = search.prepared().algorithm, algorithm.space.device
        genomes = algorithm.population(state, search.streams.breeding.at(search.generation + 1))
        costs = search.problem.fitness.cost(unfinished.ranked_scores)
        descriptors = unfinished.details.get("descriptors")
        state = algorithm.with_part(state, genomes, costs, None if descriptors is None else descriptors.to(device))
    return elites_in(state, algorithm, search.problem.fitness)


def elites_in(state: State, algorithm: Algorithm, fitness: Measure) -> Elites | None:
    """None, unless the algorithm has a grid, and has been told of a generation."""
    if not isinstance(algorithm, QualityDiversity) or not state:
        return None
    costs, order = state["elites.costs"].sort(stable=True)
    rows = order[costs < INFEASIBLE]
    genomes, costs, descriptors = (column.cpu() for column in entries_in(state, "elites").at(rows))
    trials = trials_in(state)[rows].long().cpu() if algorithm.noisy else None
    cells = torch.stack(torch.unravel_index(rows.cpu(), algorithm.grid.shape), 1)
    figures = {name: value.item() for name, value in algorithm.progress(state).items()}
    scores, baseline = fitness.flip(costs), fitness.flip(state["baseline"].item())
    axes = [list(axis) for axis in algorithm.grid.axes]
    return Elites(genomes, scores, descriptors, cells, trials, axes, baseline=baseline, **figures)


def save_elites(folder: Path, elites: Elites, problem: Problem) -> None:
    if not len(elites):
        return
    first = problem.champion(elites.genomes[0].to(problem.space.device))
    write_archive(folder, elites.genomes, first, problem.metadata)
    names = _names(problem, len(elites.grid))
    columns: list[tuple[str, Any]] = [("member", range(len(elites))), ("score", elites.scores.tolist())]
    columns += [
        *zip(names, elites.descriptors.T.tolist()),
        *zip((f"cell of {x}" for x in names), elites.cells.T.tolist()),
    ]
    columns += [] if elites.trials is None else [("trials", elites.trials.tolist())]
    if design := problem.design(elites.genomes[0]):
        columns += zip(design, zip(*(as_cells(problem.design(genome) or {}) for genome in elites.genomes)))
    header, values = zip(*columns)
    write_text(folder / ARCHIVE_TABLE, as_csv([name.replace(" ", "_") for name in header], zip(*values)))


def heat_map(elites: Elites, problem: Problem) -> Picture:
    """Over the first two descriptors. Where several cells lie in one place, it shows their best."""
    names, grid, cells, fitness = _names(problem, len(elites.grid)), elites.grid, elites.cells, problem.fitness
    if len(grid) == 1:
        names, grid, cells = [*names, ""], [*grid, [0, 1, 1]], torch.cat([cells, torch.zeros_like(cells)], 1)
    counts = torch.tensor([int(count) for _, _, count in grid[:2]])
    pixels = counts.clamp(max=MOST_PIXELS)
    (x, y), (width, height) = (cells[:, :2] * pixels // counts).T, pixels.tolist()
    lowest = torch.full((height * width,), math.inf, dtype=torch.float64)
    lowest.scatter_reduce_(0, y * width + x, fitness.cost(elites.scores), "amin")
    scores = fitness.flip(lowest).view(height, width).tolist()
    shown = [[float(f"{score:.6g}") if math.isfinite(score) else None for score in row] for row in scores]
    title, extent = f"The archive: {elites.coverage:.0%} of cells are filled", [*grid[0][:2], *grid[1][:2]]
    return Picture(title, names[0], names[1], shown, extent=extent, measure=(fitness.name, fitness.maximise))


def notices_on(elites: Elites | None) -> list[str]:
    if elites is None:
        return []
    if not len(elites):
        return ["The archive is empty, since no individual was feasible and had finite descriptors."]
    notices, (low, high, _) = [], torch.tensor(elites.grid, dtype=torch.float64).T
    if ((elites.descriptors < low) | (elites.descriptors > high)).any(1).double().mean() >= MANY_OUTSIDE:
        spans = ", ".join(f"{x.min():.3g} to {x.max():.3g}" for x in elites.descriptors.T)
        notices.append(f"Most elites lie beyond algorithm.grid, in the cells at its edge. They span {spans}.")
    if elites.trials is not None and elites.trials.median() < LEAST_TRIALS:
        notices.append(
            f"Most elites have had fewer than {LEAST_TRIALS} trials, so their scores and cells are partly luck. "
            "Run for longer, or use fewer cells."
        )
    if not elites.qd_score:
        notices.append("No elite is better than algorithm.baseline, so the QD score is 0.")
    return notices


def _names(problem: Problem, count: int) -> list[str]:
    return [*problem.descriptors] or [f"descriptor {n}" for n in range(1, count + 1)]
