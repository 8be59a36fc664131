import json
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import torch
import yaml
from everything import PROBLEMS, ROOT

import gaevo
from gaevo.settings.registry import options


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("algorithm.crossover_rate=1.5", "algorithm.crossover_rate is 1.5, but it must be a number from 0 to 1"),
        ("population=-3", "population is -3"),
        ("model.hidden=[8,-1]", "model.hidden is [8, -1]"),
        ("algorithm.elites=600 population=512", "algorithm.elites is 600, but population is 512"),
        ("algorithm.eliets=3", 'Did you mean "algorithm.elites"?'),
        ("+algorithm.eliets=3", 'Did you mean "algorithm.elites"?'),
        ("+generatons=3", 'Did you mean "generations"?'),
        ("elites=3", 'Did you mean "algorithm.elites"?'),
        ("problem=addr", ", ".join(PROBLEMS)),
        ("problem=phrase model.hidden=[3]", "has no model"),
        ("seed=1,2", "Add -m"),
        ("algorithm/mutation=absent.f", "no module absent"),
        ("device=cuda:99", "device is cuda:99, but PyTorch"),
        ("resme", 'Did you mean "resume"?'),
    ],
)
def test_a_wrong_setting_is_refused_in_one_line_before_any_work(command, capsys, arguments, message):
    with pytest.raises(SystemExit, match=f"^error: .*{re.escape(message)}.*$"):
        command(*arguments.split())
    assert not capsys.readouterr().err and not list(Path().glob("outputs/*"))


@pytest.mark.parametrize("argument", ["--help", "populaton=3"])
def test_help_and_misspelt_names_do_not_wait_for_torch(argument):
    run = subprocess.run([sys.executable, "-X", "importtime", "-m", "gaevo", argument], capture_output=True, text=True)
    assert " gaevo.cli.main" in run.stderr and " torch" not in run.stderr
    assert argument != "--help" or not re.search(" (pydantic|hydra)", run.stderr)


def test_help_lists_every_problem_and_algorithm(command):
    text = command("--help")
    assert all(re.search(rf"^  {name} +\w", text, re.MULTILINE) for name in [*PROBLEMS, *options("algorithm")])


def test_the_command_line_and_python_run_the_same_search(command, evolve):
    summary = command("problem=xor", "seed=0", "model.hidden=[3]", "generations=9", "hydra.run.dir=a b,é")
    assert "a b,é" in summary
    assert torch.equal(gaevo.resume("a b,é").population, evolve("xor", model={"hidden": [3]}, generations=9).population)


@pytest.mark.parametrize("text", ["To be, or not", "${oc.env:HOME}", "007", "a=b [c]"])
def test_text_stays_text(command, text):
    command("problem=phrase", f"problem.text={text}", "seed=0", "hydra.run.dir=run")
    assert json.loads(Path("run/result.json").read_text())["sample"] == repr(text)


@pytest.mark.parametrize(
    ("choice", "target"),
    [("problem=my.Problem", 7), ("problem=mine", 7), ("experiment=mine", 7), ("problem=my_table", "7")],
)
def test_a_number_is_text_only_for_a_builtin_problem(command, choice, target):
    files = {
        "problem/mine": "_target_: my.Problem\ntarget: 0",
        "problem/my_table": "# @package _global_\ndefaults: [table]",
        "experiment/mine": "# @package _global_\ndefaults: [{override /problem: mine}]",
    }
    for name, text in files.items():
        Path("configs", name).parent.mkdir(parents=True, exist_ok=True)
        Path("configs", f"{name}.yaml").write_text(text)
    printed = command("--config-dir", "configs", choice, "problem.target=7", "--cfg", "job")
    assert yaml.safe_load(printed)["problem"]["target"] == target


def test_an_operator_is_swapped_with_its_parameters_on_top_of_an_experiment(command):
    command("experiment=classic_perceptron", "algorithm/selection=roulette", "generations=2", "hydra.run.dir=run")
    algorithm = yaml.safe_load(Path("run/config.yaml").read_text())["algorithm"]
    assert algorithm["selection"] == {"part": "roulette"}
    assert algorithm["mating_pool"] == 20


def test_the_wheel_holds_the_configs_and_runs_outside_the_checkout():
    subprocess.run([sys.executable, "-m", "build", "-wn", "-o", ".", ROOT], check=True, capture_output=True)
    with zipfile.ZipFile(next(Path().glob("*.whl"))) as wheel:
        wheel.extractall()
    assert {p.relative_to("gaevo") for p in Path("gaevo").rglob("*.yaml")} == {
        p.relative_to(ROOT) for p in (ROOT / "conf").rglob("*.yaml")
    }
    # The current folder comes first on the path, so this is the wheel's copy.
    run = subprocess.run([sys.executable, "-m", "gaevo", "seed=0"], check=True, capture_output=True, text=True)
    assert "sums right 10,000" in run.stdout
