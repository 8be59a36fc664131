"""How a champion is shown: a picture of it on the test cases, or a film of it at work."""

import io
import math
import time
from contextlib import closing
from typing import Any

import torch
from PIL import Image
from torch import nn

from gaevo.core.picture import Picture
from gaevo.models.graph import graph_in
from gaevo.problems.adder import LARGEST, Adder
from gaevo.problems.base import Problem, Report
from gaevo.problems.control.base import Control
from gaevo.problems.dataset import Dataset
from gaevo.problems.tictactoe.problem import TicTacToe

MOST_POINTS = 2000
MOST_CLASSES = 100
MOST_LINKS = 300


def is_worth_drawing(problem: Problem) -> bool:
    """Whether TensorBoard gets its pictures. Drawing takes a moment, which the quickest problems would feel."""
    return isinstance(problem, Dataset | Control)


def picture(problem: Problem, champion: Any, test: Report) -> Picture | None:
    match problem:
        case Adder():
            errors = (champion(problem.pairs)[:, 0] - problem.pairs.sum(1)).abs().view(LARGEST + 1, -1).double()
            return Picture("Absolute error", "second number", "first number", errors.round(decimals=3).tolist())
        case TicTacToe():
            replies = torch.eye(9)[champion(-torch.eye(9)).argmax(1)].long().tolist()
            return Picture("Replies as O", "its cell", "X's first cell", replies, [str(cell) for cell in range(1, 10)])
        case Control() if test.measurements is not None:
            points = [list(range(1, len(test.measurements) + 1)), test.measurements.sort().values.tolist()]
            return Picture("Test episodes", "from worst to best", "return", points=points)
        case Dataset():
            return _test_rows(problem, champion)
    return None


def wiring(champion: Any) -> Picture | None:
    """Its graph, if that has evolved. A node lies to the right of all that feed it."""
    if not (layer := graph_in(champion)):
        return None
    first, nodes = 1 + layer.inputs, 1 + layer.inputs + layer.hidden + layer.outputs
    first_delayed, depths, links = first + layer.hidden, [0] * first + [1] * (nodes - first), list[list[Any]]()
    for source, target, weight in zip(layer.sources.tolist(), (first + layer.targets).tolist(), layer.weights.tolist()):
        is_delayed = source >= first_delayed
        links.append([source - layer.hidden * is_delayed, target, float(f"{weight:.4g}"), is_delayed])
        depths[target] = depths[target] if is_delayed else max(depths[target], depths[source] + 1)
    depths[first_delayed:] = [max(depths[:first_delayed]) + 1] * layer.outputs
    heights = [-(depths[:node].count(depth) + 0.5) / depths.count(depth) for node, depth in enumerate(depths)]
    # Hidden nodes are staggered, so that a link that passes one is not taken to end there.
    heights[first:first_delayed] = [
        0.8 * y - 0.1 + 0.09 * (x % 3 - 1.5) for x, y in zip(depths[first:first_delayed], heights[first:])
    ]
    labels = ["bias", *(f"in {n}" for n in range(layer.inputs)), *[""] * layer.hidden]
    labels += [f"out {n}" for n in range(layer.outputs)]
    title = f"Hidden nodes: {layer.hidden}, links: {len(links):,}"
    legend = "blue is positive and red is negative" + ", and dashed is a step late" * bool(layer.memory)
    if len(links) > MOST_LINKS:
        title, links = f"{title} (the {MOST_LINKS} strongest)", sorted(links, key=lambda x: -abs(x[2]))[:MOST_LINKS]
    return Picture(title, legend, "", labels=labels, points=[[*map(float, depths)], heights], links=links)


def film(problem: Problem, champion: Any, seed: int, seconds: float = math.inf) -> bytes | None:
    """One episode as an animated GIF, if the environment can draw itself. It is cut short after about `seconds`."""
    if not isinstance(problem, Control):
        return None
    frames, buffer, deadline = [], io.BytesIO(), time.perf_counter() + seconds
    with closing(problem.frames(champion, seed)) as episode:
        for frame in episode:
            frames.append(frame if frame.mode == "P" else frame.quantize(method=Image.Quantize.FASTOCTREE))
            if time.perf_counter() > deadline:
                break
    if not frames:
        return None
    frames[0].save(buffer, "GIF", save_all=True, append_images=frames[1:], duration=40, loop=0, optimize=False)
    return buffer.getvalue()


def _test_rows(problem: Dataset, champion: nn.Module) -> Picture | None:
    outputs, targets = problem.test_outputs(champion)[0], problem.testing[1]
    if not problem.labels:
        points = torch.stack([targets, outputs[0]])[:, :: math.ceil(len(targets) / MOST_POINTS)]
        return Picture("Test predictions", "true", "predicted", points=points.tolist(), diagonal=True)
    if (classes := len(problem.labels)) > MOST_CLASSES:
        return None
    counts = (targets * classes + outputs.argmax(0)).bincount(minlength=classes**2).view(classes, classes)
    return Picture("Confusion matrix", "predicted", "true", counts.tolist(), problem.labels)
