"""Folders that earlier releases wrote, which are named by their commits."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch
from everything import ALGORITHMS, PROBLEMS, ROOT, needs, passed_again
from safetensors import safe_open
from safetensors.torch import load_file
from stored_runs import runs

import gaevo
from gaevo.runs.storage import FORMAT

STORED = ROOT / "tests/stored"
RUNS = [f"{folder.parent.name}/{folder.name}" for folder in sorted(STORED.glob("*/*")) if folder.name in runs()]
# The closing validation now also takes the function's first tries, seeds its noise, and lets no tie win among letters.
ENDS_OTHERWISE = {"9f4db9d/front", "9f4db9d/noisy", "9f4db9d/problem_phrase"}


def copied(run):
    """The keywords that began it, and those that it needs again."""
    shutil.copytree(STORED / run, "run")
    keywords = runs()[Path(run).name]
    return keywords, passed_again(keywords) | {name: keywords[name] for name in ["problem.path"] if name in keywords}


def test_every_algorithm_and_problem_of_the_first_release_is_there():
    names = {f"9f4db9d/algorithm_{name}" for name in ALGORITHMS} | {f"9f4db9d/problem_{name}" for name in PROBLEMS}
    assert len(names & {*RUNS}) == 25


@pytest.mark.parametrize("run", RUNS)
def test_it_opens_whole_and_goes_on(run):
    keywords, again = copied(run)
    old, tensors = json.loads(Path("run/result.json").read_text()), load_file("run/checkpoint.safetensors")
    tensors, rows = {name: x.clone() for name, x in tensors.items()}, Path("run/history.csv").read_text()
    champion = gaevo.load("run", model=keywords["model"] if callable(keywords.get("model")) else None)

    same = gaevo.resume("run", **again)
    assert (same.generations, same.evaluations) == (7, old["evaluations"])
    if run in ENDS_OTHERWISE:
        assert abs(same.validation - old["validation"]) < 0.2 and champion.shape == same.model.shape
    else:
        assert (same.objective, same.validation) == pytest.approx((old["objective"], old["validation"]), rel=1e-3)
        tensors_of = torch.clone if isinstance(champion, torch.Tensor) else torch.nn.Module.state_dict
        torch.testing.assert_close(tensors_of(same.model), tensors_of(champion))
    now = load_file("run/checkpoint.safetensors")
    for name in ("genomes", "centre", "sigma", "covariance", "memory", "strengths"):
        if f"algorithm.{name}" in tensors:
            assert torch.equal(now[f"state.algorithm.{name}"], tensors[f"algorithm.{name}"])

    further = gaevo.resume("run", generations=10, **again)
    assert further.history["generation"].tolist() == list(range(1, 11)) and further.evaluations > same.evaluations
    lines = zip(Path("run/history.csv").read_text().splitlines(), rows.splitlines())
    assert all(now in (then, f"{then},env_steps", f"{then},nan") for now, then in lines)
    with safe_open("run/checkpoint.safetensors", "pt") as file:
        note = file.metadata()["gaevo"]
    assert json.loads(note)["format"] == FORMAT and '"gaevo.' not in note


@pytest.mark.parametrize("problem", ["table", "tune"])
@pytest.mark.parametrize("release", ["9f4db9d", "250383d"])
def test_a_table_still_predicts_and_serves_as_a_start(evolve, release, problem):
    keywords, _ = copied(f"{release}/problem_{problem}")
    answers = gaevo.predict("run", path := needs(problem)["problem.path"])
    started = evolve(**keywords, **{"problem.folds": 1} if problem == "tune" else {}, start="run", generations=1)
    assert started.start == pytest.approx(json.loads(Path("run/result.json").read_text())["validation"], rel=1e-3)
    gaevo.export("run", "champion.safetensors")
    assert len(answers) == 150 and answers.equals(gaevo.predict("champion.safetensors", path))


def test_one_that_was_started_from_another_goes_on():
    shutil.copytree(STORED / "250383d/started", "run")
    start = json.loads(Path("run/result.json").read_text())["start"]
    result = gaevo.resume("run", generations=45)
    assert result.start == start > result.validation


def test_a_table_that_is_read_otherwise_today_keeps_the_encoding_that_it_had(evolve):
    """It has an identifier, leading zeros, 118 stores, -200.0, error cells, padded quotes, counts and a totals row."""
    shutil.copytree(STORED / "17825ed/messy_table", "run")
    old, problem = json.loads(Path("run/result.json").read_text()), {"path": "run/messy.csv", "target": "y"}
    answers = gaevo.predict("run", "run/messy.csv")
    assert answers["p(0)"].tolist() == pytest.approx(pd.read_csv("run/predicted.csv")["p(0)"].tolist(), abs=1e-4)
    started = evolve({"name": "table", "metric": "accuracy", **problem}, start="run", population=4, generations=1)
    assert started.start == pytest.approx(old["validation"])
    assert gaevo.resume("run", **{"problem.path": "run/messy.csv"}).data_checksum == old["data_checksum"]
