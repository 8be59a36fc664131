"""Keeps the run folder up to date, in an order that leaves it whole wherever the process dies."""

import json
import time
from operator import attrgetter
from pathlib import Path
from typing import Any

import yaml

from gaevo.engine.champion import Champion, Front
from gaevo.engine.search import Search
from gaevo.engine.stopping import Stopping
from gaevo.engine.validation import best_guess
from gaevo.runs.champion import front_picture, save_champion
from gaevo.runs.dashboard import Dashboard
from gaevo.runs.figures import figures_of, notices_of, tested
from gaevo.runs.folder import CONFIG, HISTORY, PICTURES, RESULT, write_text, writing
from gaevo.runs.history import History, rewind_history
from gaevo.runs.pictures import draw
from gaevo.runs.storage import Checkpoint, save_checkpoint
from gaevo.settings.check import Settings


class Recorder:
    """An observer: logs each generation, and saves on a timer."""

    def __init__(self, folder: Path, search: Search, settings: Settings) -> None:
        self.folder, self.search, self.settings = folder, search, settings
        self.paths = search.paths_of_a_generation()
        self.read_state = attrgetter(*self.paths)  # Far faster than `state_dict`, and done in every generation.
        self.state, self.generation = self.read_state(search), search.generation
        self.closing: Champion | None = None
        # The checkpoint first: from here on the folder is a run, and can be resumed.
        self._save_checkpoint()
        if not search.generation:
            rewind_history(folder / HISTORY, 0)
        if not Stopping.of(settings)(search):
            with writing(folder):  # An earlier ending no longer describes this run.
                (folder / RESULT).unlink(missing_ok=True)
        write_text(folder / CONFIG, yaml.safe_dump(settings, sort_keys=False, allow_unicode=True))
        self.history = History(folder / HISTORY, search)
        self.dashboard = Dashboard(folder, search, settings)

    def __call__(self, search: Search) -> None:
        if search.generation:
            self.history(search)
        self.state, self.generation = self.read_state(search), search.generation
        self.dashboard(search)
        self.save_if_due()

    def save_if_due(self) -> None:
        """Also called between the calls of a slow function, though in a validation there is nothing new to save."""
        interval = self.settings["checkpoint_every"]
        is_due = interval is not None and time.perf_counter() >= self.saved_at + interval
        if is_due and self.search.generation == self.generation:
            self.search.take_stock()
            self.save()

    def save(self) -> None:
        """Save the last generation that was finished, even if the search is now halfway through another."""
        if self.state is self.saved_state and not self.search.problem.budget:
            return
        self.history.save()
        self.dashboard.save()
        self._save_checkpoint()
        save_champion(self.folder, self.closing or best_guess(self.search, self.search.champion))

    def close(self) -> Champion:
        """Save everything, and the champion after its closing validation."""
        self.dashboard.log(self.search)
        self.save()
        self.closing = self.search.closing_champion()
        save_champion(self.folder, self.closing)
        return self.closing

    def save_spending(self) -> None:
        """Once the run has ended, so that a resumed one knows what the ending cost."""
        if self.search.problem.one_by_one:
            self.search.read_clock()
        if self.search.problem.budget:
            self._save_checkpoint()

    def report(self, champion: Champion, reason: str) -> dict[str, Any]:
        """Test the champion, and write result.json."""
        search, problem = self.search, self.search.problem
        network = problem.champion(champion.genome)
        test, picture = tested(search, champion, network), problem.picture(network)
        pictures = [*filter(None, [picture]), *([front_picture(champion)] if isinstance(champion, Front) else [])]
        if pictures:
            write_text(self.folder / PICTURES, json.dumps([picture._asdict() for picture in pictures]))
        if not (self.folder / RESULT).exists():
            self.dashboard.log_test({"objective": test.objective, **test.metrics})
            for shown in pictures if problem.shows_picture or problem.others else []:
                self.dashboard.log_image("test/picture" if shown is picture else "validation/front", draw(shown, "png"))
            if film := problem.shows_picture and problem.film(network, 0):
                self.dashboard.log_image("test/episode", film)
        self.save_spending()
        result = figures_of(search, champion, test, reason)
        write_text(self.folder / RESULT, json.dumps(result, indent=2) + "\n")
        return result

    def _save_checkpoint(self) -> None:
        search = self.search
        state = search.state_dict() | dict(zip(self.paths, self.state))
        save_checkpoint(self.folder, Checkpoint(state, self.settings, search.streams.device.type, notices_of(search)))
        self.saved_state, self.saved_at = self.state, time.perf_counter()
        self.saved_generation = self.generation
