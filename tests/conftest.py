import itertools
import sys

import pytest
from hypothesis import settings

import gaevo
from gaevo.cli.main import main
from gaevo.problems.control.carts import Balancing, Swinging

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=30)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture
def short_episodes(monkeypatch):
    for environment in (Balancing, Swinging):
        monkeypatch.setattr(environment, "steps", 12)


@pytest.fixture
def evolve(tmp_path):
    """`gaevo.evolve`, quiet and seeded, each time in a new folder."""
    folders = (tmp_path / f"run{number}" for number in itertools.count())

    def run(problem=None, **settings):
        return gaevo.evolve(problem, **{"seed": 0, "quiet": True, "run_dir": next(folders), **settings})

    return run


@pytest.fixture
def command(monkeypatch, capsys):
    """The command line, in this process. Gives what it printed; a failure is a `SystemExit`."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["gaevo", *map(str, arguments)])
        main()
        return capsys.readouterr().out

    return run
