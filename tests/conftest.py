import itertools
import sys

import pytest
import torch
from hypothesis import settings

import gaevo
from gaevo.cli.main import main
from gaevo.problems import showing
from gaevo.problems.control.carts import Balancing, Swinging

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=30)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture(autouse=True)
def without_gpus(request, monkeypatch):
    """Only the tests that are marked for one see a GPU. The others hold for the CPU, and so do their subprocesses."""
    if not request.node.get_closest_marker("cuda"):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


@pytest.fixture
def no_pictures(monkeypatch):
    """They take longer than a small run does."""
    monkeypatch.setattr(showing, "is_worth_drawing", lambda problem: False)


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
