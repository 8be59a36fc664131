"""Keeps the run folder up to date, in an order that leaves it whole wherever the process dies."""

import json
import time
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

from torch import Tensor

from gaevo.core.errors import GaevoError
from gaevo.core.picture import Picture
from gaevo.engine.archives import Archive, Front
from gaevo.engine.search import Search
from gaevo.engine.stopping import Stopping
from gaevo.engine.validation import best_guess, closing_archive
from gaevo.problems import showing
from gaevo.problems.base import Report
from gaevo.runs.champion import front_picture, save_champion
from gaevo.runs.dashboard import Dashboard
from gaevo.runs.elites import elites_of, heat_map, save_elites
from gaevo.runs.figures import figures_of, notices_of, tested
from gaevo.runs.folder import CONFIG, HISTORY, PICTURES, RESULT, write_text, writing
from gaevo.runs.history import History
from gaevo.runs.history_file import rewind_history
from gaevo.runs.pictures import draw
from gaevo.runs.storage import Checkpoint, save_checkpoint
from gaevo.settings.check import Settings
from gaevo.settings.stored import as_yaml

# With a function of the user's these are saved as they are now, and the rest as the last stretch left it.
ONGOING = ("seconds", "problem.budget.", "unfinished.", "state.record.", "state.infinite.")
FILMING_SECONDS, FILMING_SHARE = 1.0, 0.01  # The longer of these is what TensorBoard's film may take to draw.


class Recorder:
    """An observer: logs each stretch, and saves on a timer."""

    def __init__(self, folder: Path, search: Search, settings: Settings) -> None:
        self.folder, self.search, self.settings = folder, search, settings
        self.state, self.generation = search.state_dict(), search.generation
        self.closing: Archive | None = None
        self.saved_members: Callable[[], Tensor | None] = lambda: None
        """A weak reference, so that a champion that has been beaten is freed."""
        # The checkpoint first: from here on the folder is a run, and can be resumed.
        self._save_checkpoint()
        if not search.generation:
            rewind_history(folder / HISTORY, 0, search.problem.space.dtype)
        if not Stopping.of(settings, search)(search):
            with writing(folder):  # An earlier ending no longer describes this run.
                (folder / RESULT).unlink(missing_ok=True)
        write_text(folder / CONFIG, as_yaml(settings))
        self.dashboard = Dashboard(folder, search, settings)
        self.history = History(folder / HISTORY, search, self.dashboard.log_rows)

    def __call__(self, search: Search) -> None:
        self.history(search)
        self.state, self.generation, self.is_saved = search.state_dict(), search.generation, False
        self.dashboard(search)
        self.save_if_due()

    def save_if_due(self) -> None:
        """Also called between the calls of a slow function, though in a validation there is nothing new to save."""
        interval = self.settings["checkpoint_every"]
        is_due = interval is not None and time.perf_counter() >= self.saved_at + interval
        if is_due and self.search.generation == self.generation:
            self.search.note_partial_generation()
            self.save()

    def save(self) -> None:
        """Save the last generation that was finished, even if the search is now halfway through another."""
        if self.is_saved and not self.search.problem.budget:
            return
        self.history.save()
        self.dashboard.events.save()
        self._save_checkpoint()
        self._save_champion(self.closing or best_guess(self.search, self.search.archive))
        if (elites := elites_of(self.search)) is not None:
            save_elites(self.folder, elites, self.search.problem)

    def flush(self) -> None:
        """Log the last generation, and save everything."""
        self.dashboard.is_ending = True
        self.dashboard.log_search()
        self.save()

    def close(self, scores: Tensor | None = None) -> Archive:
        """After `flush`, save the champion of the closing validation, whose `scores` a batch may bring."""
        self.closing = closing_archive(self.search, scores)
        self._save_champion(self.closing)
        self.dashboard.log_closing_validation(self.closing.score)
        return self.closing

    def save_spending(self) -> None:
        """Once the run has ended, so that a resumed one knows what the ending cost."""
        if self.search.problem.one_by_one:
            self.search.read_clock()
        if self.search.problem.budget:
            self._save_checkpoint()

    def report(self, archive: Archive, reason: str, test: Report | None, draws: bool) -> dict[str, Any]:
        """Test the champion, unless a batch has, and write result.json. With `draws`, TensorBoard gets pictures."""
        search, problem = self.search, self.search.problem
        network = problem.champion(archive.members[0])
        test = test or tested(search, archive, network)
        pictures = _pictures(search, archive, network, test)
        if pictures:
            write_text(self.folder / PICTURES, json.dumps([picture._asdict() for picture in pictures.values()]))
        if not (self.folder / RESULT).exists():
            for tag, picture in pictures.items() if draws else ():
                if not tag.startswith("test/") or showing.is_worth_drawing(problem):
                    self.dashboard.log_image(tag, draw(picture, "png"))
            if draws and (film := self._film(network)):
                self.dashboard.log_image("test/episode", film)
        self.save_spending()
        result = figures_of(search, archive, test, reason)
        self.dashboard.log_result(result)
        write_text(self.folder / RESULT, json.dumps(result, indent=2) + "\n")
        return result

    def _film(self, network: Any) -> bytes | None:
        seconds = max(FILMING_SECONDS, FILMING_SHARE * self.search.seconds)
        try:
            return showing.film(self.search.problem, network, 0, seconds)
        except GaevoError:  # A finished run needs no display. `play` says what is lacking.
            return None

    def _save_champion(self, archive: Archive) -> None:
        if archive.members is not self.saved_members():
            save_champion(self.folder, archive)
            self.saved_members = weakref.ref(archive.members)

    def _save_checkpoint(self) -> None:
        search = self.search
        now = search.state_dict() if search.problem.budget else {}
        state = self.state | {name: value for name, value in now.items() if name.startswith(ONGOING)}
        save_checkpoint(self.folder, Checkpoint(state, self.settings, search.streams.device.type, notices_of(search)))
        self.is_saved, self.saved_at = True, time.perf_counter()
        self.saved_generation = self.generation


def _pictures(search: Search, archive: Archive, network: Any, test: Report) -> dict[str, Picture]:
    """By their tags in TensorBoard."""
    elites, own = elites_of(search), showing.picture(search.problem, network, test)
    pictures = {f"test/{own.title.lower()}": own} if own else {}
    others = {
        "validation/front": front_picture(archive) if isinstance(archive, Front) else None,
        "search/archive": heat_map(elites, search.problem) if elites else None,
        "search/wiring": showing.wiring(network),
    }
    return pictures | {tag: picture for tag, picture in others.items() if picture}
