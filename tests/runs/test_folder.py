import json
import resource
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

import gaevo


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.name != ".lock"}


def test_result_and_history_are_in_the_users_own_units(evolve):
    result = evolve("phrase", generations=12, population=31, algorithm={"elites": 0})
    stored = json.loads((result.run_dir / "result.json").read_text())
    assert stored == {name: getattr(result, name) for name in stored}
    assert (stored["generations"], stored["evaluations"], stored["seed"]) == (12, 12 * 31, 0)
    scores = (result.population == torch.tensor([ord(c) - 32 for c in "Endless forms most beautiful"])).numpy().mean(1)
    last = [result.history[name][-1] for name in ("best", "mean", "median", "worst", "total")]
    assert last == pytest.approx([scores.max(), scores.mean(), np.median(scores), scores.min(), scores.sum()])


def test_a_drawn_seed_is_recorded(evolve):
    first = evolve("xor", seed=None, generations=3)
    assert torch.equal(evolve("xor", seed=first.seed, generations=3).population, first.population)


def test_a_used_folder_is_refused_and_left_whole(evolve, command):
    before = contents(evolve("xor", generations=3, run_dir="run").run_dir)
    with pytest.raises(SystemExit, match="already holds a run"):
        command("hydra.run.dir=run")
    assert contents("run") == before


def test_a_full_disk_leaves_the_last_good_checkpoint(evolve):
    folder = evolve("adder", generations=3).run_dir
    before, limits = contents(folder), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
    try:
        with pytest.raises(gaevo.GaevoError, match=r"cannot write .*checkpoint.safetensors: File too large"):
            gaevo.resume(folder, generations=6)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents(folder) == before


def test_an_unwritable_folder_is_named(evolve):
    Path("file").touch()
    with pytest.raises(gaevo.GaevoError, match="cannot write file/run"):
        evolve("xor", run_dir="file/run")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-40]), "truncated"),
        (lambda path: path.write_bytes(path.read_bytes()[:40]), "truncated"),
        (lambda path: path.write_bytes(b""), "truncated"),
        (lambda path: torch.save({"genomes": 1}, path), "not a gaevo checkpoint"),
        (lambda path: save_file({"x": torch.ones(1)}, path), "not a gaevo checkpoint"),
        (lambda path: path.write_bytes(path.read_bytes().replace(b'format\\": 3', b'format\\": 9')), "newer gaevo"),
        (lambda path: path.unlink(), "not a run folder"),
    ],
)
def test_a_bad_checkpoint_says_what_is_wrong_with_it(evolve, spoil, message):
    folder = evolve("xor", generations=2).run_dir
    spoil(folder / "checkpoint.safetensors")
    with pytest.raises(gaevo.GaevoError, match=message):
        gaevo.resume(folder)
