"""What TensorBoard shows.

Events are written here and now, one for each logged generation. `SummaryWriter` would hide their cost,
and a full disk, in another thread.
"""

import os
import time
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import HistogramProto, Summary
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.plugins.text.summary_v2 import text_pb
from tensorboard.summary.writer.record_writer import RecordWriter

from gaevo.core.constraints import feasible_only
from gaevo.core.errors import GaevoError
from gaevo.core.evaluation import FITNESS
from gaevo.engine.search import Search
from gaevo.runs.folder import writing
from gaevo.runs.history import summarise
from gaevo.settings.check import Settings, leaves

TIME_SHARE = 0.02  # Of the run's time, after...
HEAD_START = 0.005  # ...this many seconds, which give the first generations their points.
BUCKETS = 20


class Dashboard:
    """An observer. With `log_every` unset, it logs as often as `TIME_SHARE` allows."""

    def __init__(self, folder: Path, search: Search, settings: Settings) -> None:
        # TensorBoard reads the files in the order of their names.
        earlier = [path.name.split(".")[3] for path in folder.glob("events.out.tfevents.*.gaevo")]
        stamp = max([int(time.time()), *(int(stamp) + 1 for stamp in earlier if stamp.isdigit())])
        self.path = folder / f"events.out.tfevents.{stamp}.gaevo"
        self.every = settings["log_every"]
        self.due = search.seconds - HEAD_START / TIME_SHARE
        self.generation, self.evaluations, self.seconds = (search.generation, search.evaluations, search.seconds)
        self.shown: Callable[[], object] = lambda: None
        self._write(0, file_version="brain.Event:2")
        # This makes TensorBoard forget whatever was logged after the checkpoint.
        self._write(search.generation + 1, session_log=SessionLog(status=SessionLog.START))
        self._write(search.generation + 1, summary=hparams_pb(_hparams(settings), trial_id=ascii(str(folder))[1:-1]))

    def __call__(self, search: Search) -> None:
        if self.every:
            if search.generation % self.every == 0:
                self.log(search)
        # Late in a long run, points closer than a pixel are not worth their disk space.
        elif search.seconds >= self.due and search.generation >= 1.002 * self.generation:
            start = time.perf_counter()
            self.log(search)
            spent = time.perf_counter() - start
            self.due = max(self.due, search.seconds - HEAD_START / TIME_SHARE) + spent / TIME_SHARE

    def log(self, search: Search) -> None:
        if search.generation == self.generation:
            return
        problem, costs, archive = search.problem, search.state.costs.cpu(), search.archive
        figures = summarise(costs[None], problem.fitness)[0].tolist()
        scalars = {f"fitness/{name}": figure for name, figure in zip(FITNESS, figures)}
        statistics = search.algorithm.statistics(
            search.state.algorithm, search.streams.breeding.at(search.generation + 1)
        )
        if several := [name for name, value in statistics.items() if getattr(value, "ndim", 0) and len(value) > 1]:
            raise GaevoError(f'the algorithm\'s statistics must be single numbers, but "{several[0]}" has several.')
        scalars |= {f"search/{name}": float(value) for name, value in (statistics | search.state.progress).items()}
        for name, value in search.state.metrics.items():
            scalars[f"{'constraints' if name in ('feasible', 'violation') else 'metrics'}/{name}"] = float(value)
        rate = (search.evaluations - self.evaluations) / max(search.seconds - self.seconds, 1e-9)
        scalars["search/evaluations_per_second"] = rate
        if search.env_steps:
            scalars["search/env_steps"] = search.env_steps
        if archive.score is not None:
            scalars["validation/champion"] = archive.score
        summary = _scalars(scalars)
        scores = problem.fitness.flip(feasible_only(costs, np.inf).double().numpy())
        if len(scores := np.sort(scores[np.isfinite(scores)])):
            summary.value.add(tag="fitness/histogram", histo=_histogram(scores))
        if archive.score is not None and archive.members is not self.shown():
            self.shown = weakref.ref(archive.members)
            # Indented, so that Markdown shows it as it is.
            summary.MergeFrom(text_pb("sample", f"    {problem.sample(archive.members[0], search.generation)}"))
        self._write(search.generation, summary=summary)
        self.generation, self.evaluations, self.seconds = (search.generation, search.evaluations, search.seconds)

    def log_test(self, figures: dict[str, float]) -> None:
        self._write(self.generation, summary=_scalars({f"test/{name}": x for name, x in figures.items()}))

    def log_image(self, tag: str, encoded: bytes) -> None:
        image = Summary.Image(encoded_image_string=encoded)
        self._write(self.generation, summary=Summary(value=[Summary.Value(tag=tag, image=image)]))

    def save(self) -> None:
        with writing(self.path), self.path.open("ab") as file:
            os.fsync(file.fileno())

    def _write(self, step: int, **content: Any) -> None:
        with writing(self.path), self.path.open("ab") as file:
            RecordWriter(file).write(Event(wall_time=time.time(), step=step, **content).SerializeToString())


def _scalars(scalars: dict[str, float]) -> Summary:
    return Summary(value=[Summary.Value(tag=tag, simple_value=value) for tag, value in scalars.items()])


def _histogram(ordered: np.ndarray) -> HistogramProto:
    limits = np.linspace(ordered[0], ordered[-1], BUCKETS + 1)[1:]
    return HistogramProto(
        min=ordered[0],
        max=ordered[-1],
        num=len(ordered),
        sum=ordered.sum(),
        sum_squares=np.square(ordered).sum(),
        bucket_limit=limits.tolist(),
        bucket=np.diff(np.searchsorted(ordered, limits, "right"), prepend=0).tolist(),
    )


def _hparams(settings: Settings) -> dict[str, Any]:
    named = {name.removeprefix("choices."): value for name, value in leaves(settings)}
    return {
        name: value if isinstance(value, int | float) else str(value).encode(errors="replace").decode()
        for name, value in named.items()
        if value is not None and not name.endswith(("_target_", ".part"))
    }
