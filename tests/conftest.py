import gc
import itertools
import os
import sys

import pytest
import torch
from hypothesis import settings

import gaevo
from gaevo.cli.main import main
from gaevo.problems.control import double_pole
from gaevo.problems.control.carts import Balancing, Swinging
from gaevo.problems.control.maze import Walker
from gaevo.runs.recorder import Recorder

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=30)
settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()  # The collector would go through every object of every library, again and again.


def pytest_unconfigure():
    gc.unfreeze()  # Or Triton would complain of leaks at exit.


@pytest.fixture(autouse=True)
def frozen_afterwards():
    """The same goes for the libraries that a test imports."""
    yield
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "fsync", lambda file: None)  # It guards against power cuts, and is slow.
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture(autouse=True)
def without_gpus(request, monkeypatch):
    """Only the tests that are marked for one see a GPU. The others hold for the CPU, and so do their subprocesses."""
    if not request.node.get_closest_marker("cuda"):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


@pytest.fixture(autouse=True)
def without_pictures(request, monkeypatch):
    """Drawing them for TensorBoard takes longer than a small run does."""
    if not request.node.get_closest_marker("pictures"):
        report = Recorder.report
        monkeypatch.setattr(Recorder, "report", lambda *arguments: report(*arguments[:-1], draws=False))


@pytest.fixture
def short_episodes(monkeypatch):
    for environment in (Balancing, Swinging, Walker, double_pole.TwoPoles):
        monkeypatch.setattr(environment, "steps", 12)
    monkeypatch.setattr(double_pole, "SUCCESS_STEPS", 12)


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
