"""Keeps the run folder up to date, in an order that leaves it whole wherever the process dies."""

import json
import math
import time
from pathlib import Path
from typing import Any

import yaml
from torch import Tensor

from gaevo.engine.champion import Champion
from gaevo.engine.search import Search
from gaevo.runs.dashboard import Dashboard
from gaevo.runs.folder import CHAMPION, CONFIG, HISTORY, PICTURE, RESULT, write_text, writing
from gaevo.runs.history import History
from gaevo.runs.pictures import draw
from gaevo.runs.storage import save_champion, save_checkpoint
from gaevo.settings.check import Settings


class Recorder:
    """An observer: logs each generation, and saves on a timer."""

    def __init__(self, folder: Path, search: Search, settings: Settings) -> None:
        self.folder, self.search, self.settings = folder, search, settings
        self.state, self.genome = search.state_dict(), search.champion.genome
        # The checkpoint first: from here on the folder is a run, and can be resumed.
        self._save_checkpoint()
        write_text(folder / CONFIG, yaml.safe_dump(settings, sort_keys=False, allow_unicode=True))
        self.history = History(folder / HISTORY, search)
        self.dashboard = Dashboard(folder, search, settings)

    def __call__(self, search: Search) -> None:
        self.history(search)
        self.state, self.genome = search.state_dict(), search.champion.genome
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
        with writing(self.folder):  # An earlier ending no longer describes this run.
            (self.folder / RESULT).unlink(missing_ok=True)
        self._save_checkpoint()
        self._save_champion(self.genome)

    def close(self) -> Champion:
        """Save everything, and the champion after its closing validation."""
        self.dashboard.log(self.search)
        self.save()
        champion = self.search.closing_champion()
        self._save_champion(champion.genome)
        return champion

    def report(self, champion: Champion, reason: str) -> dict[str, Any]:
        """Test the champion, and write result.json."""
        search, problem = self.search, self.search.problem
        network = problem.champion(champion.genome)
        test, picture = problem.test(network), problem.picture(network)
        if picture:
            write_text(self.folder / PICTURE, json.dumps(picture._asdict()))
        if not (self.folder / RESULT).exists():
            self.dashboard.log_test({"objective": test.objective, **test.metrics})
            if picture and problem.shows_picture:
                self.dashboard.log_image("test/picture", draw(picture, "png"))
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

    def _save_champion(self, genome: Tensor) -> None:
        if len(genome):
            problem = self.search.problem
            save_champion(self.folder / CHAMPION, genome, problem.champion(genome), problem.about)


def _finite(value: float) -> float | None:
    """JSON has no NaN."""
    return value if math.isfinite(value) else None
