"""What a person sees while a sweep goes: one bar, or where there is no terminal, a line for each job."""

import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event, Thread
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from gaevo.core.errors import GaevoError, is_watched, say
from gaevo.runs.folder import RESULT, BusyError, WriteError, write_text
from gaevo.sweeps.jobs import FAILURE, Job

if TYPE_CHECKING:
    from gaevo.engine.search import Search
    from gaevo.runs.running import Ending, Opened

REDRAW = 0.2  # Seconds.
LINE_EVERY = 30.0  # Seconds, where there is no bar and no job has ended.


class Reporter:
    """Tells of the jobs that one process runs. A notice that several have is said once."""

    def __init__(self) -> None:
        self._said: set[str] = set()
        self._is_quiet, self._due = False, time.monotonic() + LINE_EVERY

    @contextmanager
    def failing_alone(self, folder: Path) -> Iterator[None]:
        try:
            yield
        except BusyError as error:  # That is no failure of the job's, and its folder is the other's to write in.
            say(str(error))
        except Exception as error:
            notes = "".join(f"{note}\n" for note in vars(error).pop("__notes__", ()))  # The last line is the cause.
            text = notes + (f"{error}\n" if isinstance(error, GaevoError) else traceback.format_exc())
            say(f"{folder.name} failed: {text.rstrip()}")
            with suppress(WriteError):  # It may be its folder that failed. The job then counts as unfinished.
                write_text(folder / FAILURE, text)

    def began(self, opened: "Opened") -> None:
        self._is_quiet = opened.settings["quiet"]
        self._say_once(opened.search.problem.notices)

    def moved(self, search: "Search") -> None:
        for bar in _BARS:
            bar.set_description_str(f"at generation {search.generation:,}", refresh=False)
        if time.monotonic() > self._due:
            self._line(f"The jobs under way are at generation {search.generation:,}.")

    def ended(self, ending: "Ending") -> None:
        figures, self._is_quiet = ending.figures, ending.quiet
        self._say_once([notice for notice in figures["notices"] if notice not in ending.search.problem.warnings])
        is_scored = figures["validation"] is not None
        found = "{objective_name} {validation:.6g} on validation".format(**figures) if is_scored else "nothing feasible"
        self._line(f"{ending.folder and ending.folder.name}: {found} after {figures['seconds']:.2f} s")

    def _say_once(self, notices: Sequence[str]) -> None:
        for notice in [] if self._is_quiet else notices:
            if notice not in self._said:
                self._said.add(notice)
                say(notice)

    def _line(self, text: str) -> None:
        self._due = time.monotonic() + LINE_EVERY
        if not self._is_quiet and not is_watched():
            say(text)


_BARS: list[Any] = []  # That of the sweep which this process shows, if any.


@contextmanager
def progress_bar(jobs: Sequence[Job]) -> Iterator[None]:
    """It counts the jobs that end by looking in their folders, and so serves whichever process runs them."""
    folders = [job.folder for job in jobs]
    if all(job.settings and job.settings["quiet"] for job in jobs) or not is_watched():
        yield
        return
    waiting, is_over = {folder: _endings(folder) for folder in folders}, Event()
    layout = "{percentage:3.0f}%|{bar:20}| {n}/{total} jobs [{elapsed}] {desc}"

    def follow() -> None:
        while not is_over.wait(REDRAW + len(waiting) * 1e-3):  # Looking is to stay a small share of the time.
            for folder in [folder for folder, before in waiting.items() if _endings(folder) - before]:
                del waiting[folder]
            bar.n = len(folders) - len(waiting)
            bar.refresh()

    with tqdm(total=len(folders), bar_format=layout, leave=False) as bar:
        _BARS.append(bar)
        (thread := Thread(target=follow)).start()
        try:
            yield
        finally:
            is_over.set()
            thread.join()
            _BARS.remove(bar)


def _endings(folder: Path) -> set[int]:
    """When its result and its failure were written, if they are there."""
    times = set()
    for name in (RESULT, FAILURE):
        with suppress(OSError):
            times.add((folder / name).stat().st_mtime_ns)
    return times
