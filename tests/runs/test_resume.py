import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from everything import (
    ALGORITHMS,
    DISTINCT_ALGORITHMS,
    OPERATORS,
    PROBLEMS,
    ROOT,
    assert_same,
    custom,
    distance_from_one,
    normed,
    passed_again,
    small,
)
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import gaevo
from gaevo.operators.mutation import gaussian

USUAL_PROBLEMS = [name for name in PROBLEMS if name not in ("adder", "function", "double_pole")]


def check_resume(evolve, keywords):
    straight = evolve(**keywords, generations=7)
    torch.rand(3)
    first = evolve(**keywords, generations=4, log_every=1)
    assert_same(gaevo.resume(first.run_dir, generations=7, **passed_again(keywords)), straight)


def edit_note(path, change):
    with safe_open(path, "pt") as file:
        note = json.loads(file.metadata()["gaevo"])
    change(note)
    save_file({name: x.clone() for name, x in load_file(path).items()}, path, {"gaevo": json.dumps(note)})


@pytest.mark.parametrize(
    ("problem", "algorithm"),
    [
        *((p, a) for p in ("adder", "function") for a in ALGORITHMS),
        *((p, a) for n, p in enumerate(USUAL_PROBLEMS) for a in DISTINCT_ALGORITHMS[n % 3 :: 3]),  # A third in turn.
        *(("double_pole", a) for a in ("cma", "ga")),  # Its steps are slow when they are not compiled.
    ],
)
def test_resuming_is_bit_identical(evolve, short_episodes, problem, algorithm):
    check_resume(evolve, small(problem, algorithm))


@pytest.mark.parametrize(("group", "name"), OPERATORS)
def test_with_every_operator_too(evolve, group, name):
    check_resume(evolve, small("adder", {group: name, "restart_after": 2}))


def test_logging_saving_and_global_draws_change_nothing(evolve):
    state = torch.get_rng_state()
    plain = evolve("adder", generations=25, checkpoint_every=None)
    assert torch.equal(torch.get_rng_state(), state)
    torch.rand(5)
    assert_same(evolve("adder", generations=25, checkpoint_every=0, log_every=1, quiet=False), plain)


def test_a_moved_run_resumes(evolve):
    evolve("adder", generations=5).run_dir.rename("élsewhere, now")
    assert_same(gaevo.resume("élsewhere, now", generations=12), evolve("adder", generations=12))


def test_a_run_from_another_device_is_validated_again(evolve, capsys):
    folder = evolve("xor", generations=5).run_dir
    edit_note(folder / "checkpoint.safetensors", lambda note: note.update(device="cuda"))
    assert gaevo.resume(folder, generations=6, device="cpu").generations == 6
    assert "validated again" in capsys.readouterr().err


@pytest.mark.parametrize("change", [{"seed": 1}, {"population": 8}, {"model.hidden": [3]}, {"problem": "xor"}])
def test_another_experiment_is_refused_by_name(evolve, change):
    with pytest.raises(gaevo.GaevoError, match=f"^{next(iter(change))} is .* another experiment"):
        gaevo.resume(evolve("adder", generations=2).run_dir, **change)


def test_a_folder_cannot_make_gaevo_import_anything(evolve):
    folder = evolve("xor", generations=2).run_dir
    Path("planted.py").write_text("open('ran', 'w')")
    edit_note(folder / "checkpoint.safetensors", lambda note: note["settings"].update(init={"_target_": "planted.f"}))
    with pytest.raises(gaevo.GaevoError, match="imports nothing"):
        gaevo.resume(folder)
    gaevo.load(folder)
    assert not Path("ran").exists()


def test_an_exception_keeps_the_last_generation_and_the_users_traceback(evolve):
    calls = []

    def fragile(children, *, noise):
        calls.append(1)
        if len(calls) == 6:
            raise ZeroDivisionError
        return children + 0.1 * noise.normal(len(children))

    with pytest.raises(ZeroDivisionError) as caught:
        evolve("adder", algorithm={"mutation": fragile}, generations=12, run_dir="run")
    assert caught.traceback[-1].name == "fragile"
    assert len(Path("run/history.csv").read_text().splitlines()) == 1 + 6
    with pytest.raises(gaevo.GaevoError, match="pass it again"):
        gaevo.resume("run")
    with pytest.raises(gaevo.GaevoError, match="another experiment"):
        gaevo.resume("run", algorithm={"mutation": gaussian})
    resumed = gaevo.resume("run", algorithm={"mutation": fragile})
    assert_same(resumed, evolve("adder", algorithm={"mutation": fragile}, generations=12))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_prints_the_way_on(evolve, number):
    settings = ["seed=0", "generations=null", "stop_at=null", "hydra.run.dir=my run"]
    process = subprocess.Popen([sys.executable, "-m", "gaevo", *settings], stderr=subprocess.PIPE, text=True)
    while not list(Path().glob("my run/events*")) and process.poll() is None:
        time.sleep(0.01)
    with pytest.raises(gaevo.GaevoError, match="another process"):
        gaevo.resume("my run")
    time.sleep(0.05)
    process.send_signal(number)
    errors = process.communicate()[1]
    assert process.returncode == 128 + number
    assert "python -m gaevo resume 'my run'" in errors and "Traceback" not in errors
    end = len(Path("my run/history.csv").read_text().splitlines()) + 3
    assert_same(gaevo.resume("my run", generations=end), evolve("adder", generations=end, stop_at=None))


def test_sigkill_loses_nothing():
    subprocess.run([sys.executable, ROOT / "scripts/kill_and_resume.py", "--kills", "2"], check=True)


def test_a_stored_run_opens_and_resumes():
    shutil.copytree(ROOT / "tests/stored/9f4db9d/xor", "run")
    result = json.loads(Path("run/result.json").read_text())
    outputs = gaevo.load("run")(torch.tensor([[0.0, 0], [0, 1], [1, 0], [1, 1]]))[:, 0]
    assert (outputs - torch.tensor([0, 1, 1, 0])).square().mean().item() == pytest.approx(result["objective"])
    resumed = gaevo.resume("run", generations=result["generations"] + 30)
    assert resumed.history["generation"].tolist() == list(range(1, result["generations"] + 31))
    assert resumed.objective < result["objective"]


def test_so_does_one_with_code_of_your_own_and_it_serves_as_a_start(evolve):
    shutil.copytree(ROOT / "tests/stored/9f4db9d/own_code", "run")
    objective = json.loads(Path("run/result.json").read_text())["objective"]
    assert distance_from_one(gaevo.load("run", model=normed)).item() == pytest.approx(objective, rel=1e-4)
    again = evolve(custom(distance_from_one), model=normed, start="run", generations=1)
    assert again.start == pytest.approx(objective, rel=1e-4)
    resumed = gaevo.resume("run", generations=60, model=normed, problem={"fitness": distance_from_one})
    assert resumed.objective < objective and resumed.calls > resumed.evaluations


def test_nor_through_a_setting_that_names_a_function(evolve):
    folder = evolve(**small("table"), generations=2).run_dir
    Path("planted.py").write_text("open('ran', 'w')")
    edit_note(folder / "checkpoint.safetensors", lambda note: note["settings"]["problem"].update(metric="planted.f"))
    with pytest.raises(gaevo.GaevoError, match="imports nothing"):
        gaevo.resume(folder)
    assert not Path("ran").exists()


def test_nor_through_one_of_gaevos_own_parts_in_the_wrong_place(evolve):
    folder = evolve(**small("episodes"), generations=1).run_dir
    planted = {"_target_": "gaevo.problems.control.gym.Gym", "env": "planted:X-v0"}
    edit_note(folder / "checkpoint.safetensors", lambda note: note["settings"]["problem"].update(environment=planted))
    with pytest.raises(gaevo.GaevoError, match="imports nothing"):
        gaevo.resume(folder)
