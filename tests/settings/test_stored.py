import json
import shutil
from pathlib import Path

import pytest
import yaml
from everything import ROOT

import gaevo
from gaevo.operators.mutation import gaussian
from gaevo.runs.storage import open_checkpoint
from gaevo.settings import check, migration
from gaevo.settings.compose import changed, from_keywords
from gaevo.settings.migration import FORMAT_1, migrated
from gaevo.settings.registry import CONF, part_names
from gaevo.settings.stored import as_data, for_resuming, foreign
from gaevo.sweeps import jobs

STORED = ROOT / "tests/stored"
FIRST_STORED = yaml.safe_load((Path(__file__).parent / "first_stored.yaml").read_text())
RELEASES = ["9f4db9d", "250383d"]


def config(folder):
    return yaml.safe_load((folder / "config.yaml").read_text())


def reopened(stored):
    """Fails with "... is missing from the settings" where a new setting has no line in `LATER`."""
    stored = stored | {"start": None}
    return for_resuming(stored, foreign(migrated(stored)))


def test_no_file_holds_a_python_path(monkeypatch):
    texts, write_text = [], jobs.write_text
    monkeypatch.setattr(jobs, "write_text", lambda path, text: texts.append(text) or write_text(path, text))
    gaevo.sweep("xor", algorithm="simple_ga", over={"seed": [0]}, generations=2, run_dir="s", quiet=True)
    job = Path("s/0_seed=0")
    texts += [str(config(job)), str(open_checkpoint(job).settings)]
    assert len(texts) == 4 and not any("gaevo." in text or "_target_" in text for text in texts)
    assert config(job)["algorithm"]["part"] == "ga" and config(job)["choices"]["algorithm"] == "simple_ga"
    assert config(job)["algorithm"]["selection"] == {"part": "truncation", "share": 0.5}


@pytest.mark.parametrize("choice", [gaussian, "gaevo.operators.mutation.gaussian"])
def test_a_builtin_part_is_stored_by_name_however_it_was_chosen(choice):
    stored = as_data(from_keywords({"algorithm.mutation": {"name": choice, "sigma": 0.1, "rate": 1}})[0])
    assert "gaevo." not in str(stored)
    for keywords in ({}, {"algorithm.mutation": choice}):
        assert as_data(for_resuming(stored, keywords)) == stored


def test_your_own_code_keeps_its_path_and_may_have_a_setting_named_part():
    stored = as_data(from_keywords({"init": {"name": "my.init", "part": "normal"}})[0])
    assert foreign(stored) == {"init._target_": "my.init"}
    assert for_resuming(stored, {"init": "my.init"})["init"] == {"_target_": "my.init", "part": "normal"}


@pytest.mark.parametrize(
    ("init", "message"),
    [
        ({"part": "planted.f"}, "init=planted.f, which this gaevo does not have"),
        ({"part": "roulette"}, "init=roulette, which this gaevo does not have"),
        ({"_target_": "gaevo.operators.selection.roulette"}, "imports nothing"),
    ],
)
def test_a_part_is_found_only_in_its_own_group(init, message):
    with pytest.raises(gaevo.GaevoError, match=message):
        for_resuming(as_data(from_keywords({})[0]) | {"init": init}, {})


@pytest.mark.parametrize("file", sorted(STORED.rglob("config.yaml")), ids=lambda file: str(file.relative_to(STORED)))
def test_the_settings_of_every_stored_run_are_complete(file):
    stored = config(file.parent)
    assert "gaevo." not in str(migrated(stored))
    reopened(stored)


@pytest.mark.parametrize("file", FIRST_STORED)
def test_so_are_those_of_every_part_as_it_was_first_stored(file):
    group, _, name = file.rpartition("/")
    stored = config(STORED / "9f4db9d" / ("algorithm_pgpe" if "optimiser" in group else "xor"))
    stored = changed(stored, {group.replace("/", "."): FIRST_STORED[file]})
    assert dict(check.leaves(as_data(reopened(stored))))[f"{group.replace('/', '.')}.part"] == name


def test_every_part_has_one_name_and_an_entry_in_first_stored():
    files = [file for file in CONF.rglob("*.yaml") if "_target_: gaevo." in file.read_text("utf-8")]
    named = [f"{group}/{name}" for group, names in part_names().items() for name in names.values()]
    assert sorted(named) == sorted(FIRST_STORED) and len(named) == len(files)
    assert {f"{group}/{name}" for group, names in FORMAT_1.items() for name in names.values()} <= {*named}


def test_a_later_setting_is_filled_in_inside_its_own_part_only(monkeypatch):
    stored = config(STORED / "9f4db9d/xor")
    del stored["algorithm"]["crossover"]["rate"]
    with pytest.raises(gaevo.GaevoError, match=r"algorithm\.crossover\.rate is missing"):
        reopened(stored)
    monkeypatch.setitem(migration.LATER, "algorithm/crossover/uniform", {"rate": 0.25})
    monkeypatch.setitem(migration.LATER, "algorithm/crossover/blend", {"alpha": 0.5})
    assert reopened(stored)["algorithm"]["crossover"]["rate"] == 0.25
    assert reopened(config(STORED / "9f4db9d/xor"))["algorithm"]["crossover"]["rate"] == 0.5


def test_a_stored_part_is_found_after_its_class_has_moved(monkeypatch):
    monkeypatch.setitem(part_names(), "algorithm", {"gaevo.moved.CMA": "cma"})
    monkeypatch.setattr(check, "builtin_targets", frozenset)
    assert reopened(config(STORED / "9f4db9d/algorithm_cma"))["algorithm"]["_target_"] == "gaevo.moved.CMA"


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("only_planned", [False, True])
def test_an_old_sweep_is_finished_and_its_old_and_new_runs_share_a_row(release, only_planned):
    sweep = Path(shutil.copytree(STORED / release / "sweep", "s"))
    if only_planned:
        job = json.loads((sweep / "1_seed=1/job.json").read_text())
        (sweep / "plan.json").write_text(json.dumps([["1_seed=1", job["varied"], job["settings"], None]]))
        shutil.rmtree(sweep / "1_seed=1")
    table = gaevo.resume(sweep, device="cpu")
    assert not table.failures and [row["runs"] for row in table.rows] == [2]
    assert config(sweep / "1_seed=1")["problem"] == {"part": "xor"}
