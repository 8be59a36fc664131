"""Keeps the run folder up to date, in an order that leaves it whole wherever the process dies."""

import json
import math
import time
from copy import copy
from pathlib import Path
from typing import Any

import yaml

from gaevo.engine.champion import Champion, Front
from gaevo.engine.search import Search
from gaevo.engine.stopping import Stopping
from gaevo.runs.dashboard import Dashboard
from gaevo.runs.folder import CONFIG, HISTORY, PICTURES, RESULT, write_text, writing
from gaevo.runs.history import History
from gaevo.runs.keepsakes import front_picture, front_rows, keep
from gaevo.runs.pictures import draw
from gaevo.runs.storage import save_checkpoint
from gaevo.settings.check import Settings


class Recorder:
    """An observer: logs each generation, and saves on a timer."""

    def __init__(self, folder: Path, search: Search, settings: Settings) -> None:
        self.folder, self.search, self.settings = folder, search, settings
        self.state, self.champion = search.state_dict(), copy(search.champion)
        # The checkpoint first: from here on the folder is a run, and can be resumed.
        self._save_checkpoint()
        if not Stopping.of(settings)(search):
            with writing(folder):  # An earlier ending no longer describes this run.
                (folder / RESULT).unlink(missing_ok=True)
        write_text(folder / CONFIG, yaml.safe_dump(settings, sort_keys=False, allow_unicode=True))
        self.history = History(folder / HISTORY, search)
        self.dashboard = Dashboard(folder, search, settings)

    def __call__(self, search: Search) -> None:
        self.history(search)
        self.state = search.state_dict()
        if search.time_to_validate:
            self.champion = copy(search.champion)
        self.dashboard(search)
        interval = self.settings["checkpoint_every"]
        if interval is not None and time.perf_counter() >= self.saved_at + interval:
            self.save()

    def save(self) -> None:
        """Save the last generation that was finished, even if the search is now halfway through another."""
        if self.state["algorithm.generation"] == self.saved_generation:
            return
        self.history.save()
        self.dashboard.save()
        self._save_checkpoint()
        keep(self.folder, self.champion)

    def close(self) -> Champion:
        """Save everything, and the champion after its closing validation."""
        self.dashboard.log(self.search)
        self.save()
        champion = self.search.closing_champion()
        keep(self.folder, champion)
        return champion

    def report(self, champion: Champion, reason: str) -> dict[str, Any]:
        """Test the champion, and write result.json."""
        search, problem = self.search, self.search.problem
        network = problem.champion(champion.genome)
        test, picture = problem.test(network), problem.picture(network)
        pictures = [*filter(None, [picture]), *([front_picture(champion)] if isinstance(champion, Front) else [])]
        if pictures:
            write_text(self.folder / PICTURES, json.dumps([picture._asdict() for picture in pictures]))
        if not (self.folder / RESULT).exists():
            self.dashboard.log_test({"objective": test.objective, **test.metrics})
            for shown in pictures if problem.shows_picture or problem.others else []:
                self.dashboard.log_image("test/picture" if shown is picture else "validation/front", draw(shown, "png"))
            if film := problem.shows_picture and problem.film(network, 0):
                self.dashboard.log_image("test/episode", film)
        result = {
            "objective": _finite(test.objective),
            "objective_error": _finite(test.error),
            "objective_name": problem.objective.name,
            "maximise": problem.objective.maximise,
            "validation": champion.score,
            "metrics": {name: _finite(value) for name, value in test.metrics.items()},
            "sample": problem.sample(champion.genome, 0),
            "design": problem.design(champion.genome),
            "front": front_rows(champion) if isinstance(champion, Front) else None,
            "genes": problem.space.size,
            "data_checksum": getattr(problem, "fingerprint", None),
            "generations": search.generation,
            "evaluations": search.evaluations,
            "non_finite": int(search.non_finite),
            "seconds": search.seconds,
            "compile_seconds": search.score.compiler.seconds,
            "stop_reason": reason,
            "seed": self.settings["seed"],
            "device": str(problem.space.device),
        }
        write_text(self.folder / RESULT, json.dumps(result, indent=2) + "\n")
        return result

    def _save_checkpoint(self) -> None:
        save_checkpoint(self.folder, self.state, self.settings, self.search.problem.space.device)
        self.saved_generation, self.saved_at = self.state["algorithm.generation"], time.perf_counter()


def _finite(value: float) -> float | None:
    """JSON has no NaN."""
    return value if math.isfinite(value) else None
