import os
import sys
import threading

import numpy as np
import pytest
import torch
from everything import assert_same, bowl

import gaevo

SETTINGS = {"genes": 3, "maximise": False, "batched": False, "numpy": True, "evaluations": 150}


@pytest.fixture(autouse=True)
def in_one_place(monkeypatch, tmp_path_factory):
    """So that the tests share their workers, which take seconds to start."""
    monkeypatch.chdir(tmp_path_factory.getbasetemp())
    monkeypatch.setattr("gaevo.problems.pool._surroundings", lambda: 0)


@pytest.mark.parametrize("noise", [0, 0.1])
def test_workers_change_nothing_but_where_a_lambda_runs(evolve, noise):
    def function(x):
        score = np.sum((x - 1) ** 2) + noise * np.random.randn()
        return gaevo.Evaluation(score, constraints=x[0], metrics={"process": os.getpid()})

    alone, shared = (evolve(lambda x: function(x), **SETTINGS, workers=workers) for workers in (1, 2))
    assert os.getpid() not in shared.history.pop("process") and os.getpid() in alone.history.pop("process")
    assert_same(alone, shared)
    assert alone.calls == shared.calls


def test_a_function_of_arrays_needs_no_pytorch_there_and_one_of_tensors_draws_the_same(evolve):
    loaded = evolve(lambda x: gaevo.Evaluation(x[0], metrics={"torch": "torch" in sys.modules}), **SETTINGS, workers=3)
    assert not loaded.history["torch"].any()
    settings = SETTINGS | {"numpy": False, "evaluations": 60}
    assert_same(*(evolve(lambda x: x.square().sum() + torch.rand(()), **settings, workers=n) for n in (1, 2)))


def test_an_exception_in_a_worker_loses_nothing(evolve, tmp_path):
    parent, flag = os.getpid(), tmp_path / "broken"

    def function(x):
        if flag.exists() and os.getpid() != parent and x[0] > 0.5:
            raise ZeroDivisionError
        return np.sum((x - 1) ** 2)

    flag.touch()
    with pytest.raises(ZeroDivisionError) as raised:
        evolve(function, **SETTINGS, population=16, generations=5, workers=2, run_dir=tmp_path / "stopped")
    flag.unlink()
    assert raised.value.genomes[0, 0] > 0.5
    assert_same(
        gaevo.resume(tmp_path / "stopped", function, workers=1),
        evolve(function, **SETTINGS, population=16, generations=5),
    )


def test_one_that_does_not_pickle_keeps_its_message(evolve):
    class Diverged(Exception):
        def __init__(self, step, size):
            super().__init__(f"at step {step}")

    def function(x, parent=os.getpid()):  # noqa: B008
        if os.getpid() != parent:
            raise Diverged(7, x)
        return np.sum(x)

    with pytest.raises(RuntimeError, match="Diverged: at step 7"):
        evolve(function, **SETTINGS, workers=2)


def test_a_worker_that_scores_otherwise_is_noticed(evolve):
    parent = os.getpid()
    with pytest.raises(gaevo.GaevoError, match="another score than this process"):
        evolve(lambda x: np.sum(x**2) + 50 * (os.getpid() == parent), **SETTINGS, workers=2)


def test_what_workers_cannot_do_is_refused(evolve):
    lock = threading.Lock()
    with pytest.raises(gaevo.GaevoError, match="cannot be sent"):
        evolve(lambda x: np.sum(x) + lock.locked(), **SETTINGS, workers=2)
    with pytest.raises(gaevo.GaevoError, match="batched=False"):
        evolve(bowl, genes=3, workers=2)
    with pytest.raises(gaevo.GaevoError, match="not for problem xor"):
        evolve("xor", workers=2)
