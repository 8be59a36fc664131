import csv
import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml
from everything import assert_same, bowl
from hydra._internal.config_loader_impl import ConfigLoaderImpl

import gaevo


def test_a_sweep_runs_every_combination(command):
    command("-m", "problem=adder,xor", "seed=range(2)", "generations=2")
    results = [json.loads(path.read_text()) for path in Path("outputs").rglob("result.json")]
    assert len({(result["objective_name"], result["seed"]) for result in results}) == 4


def test_hydra_composes_as_often_for_many_jobs_as_for_few(command, monkeypatch):
    composed, load = [], ConfigLoaderImpl.load_configuration
    monkeypatch.setattr(ConfigLoaderImpl, "load_configuration", lambda *a, **k: composed.append(1) or load(*a, **k))
    command("-m", "problem=xor", "seed=0", "generations=1")
    few = len(composed)
    command(
        "-m",
        "problem=xor",
        "seed=4,5",
        "algorithm.mutation.share=0.1,0.2",
        "patience=${seed}",
        "generations=1",
        "hydra.sweep.dir=s",
    )
    settings = yaml.safe_load(next(Path("s").glob("2_*/config.yaml")).read_text())
    assert (settings["patience"], settings["algorithm"]["mutation"]["share"]) == (5, 0.1) and len(composed) == 2 * few


def test_a_sweep_takes_configs_of_your_own(command):
    Path("configs/algorithm").mkdir(parents=True)
    Path("configs/algorithm/narrow.yaml").write_text("defaults: [cma, _self_]\nsigma: 0.1")
    command("-m", "--config-dir", "configs", "algorithm=narrow", "seed=0,1", "generations=1", "hydra.sweep.dir=s")
    algorithm = yaml.safe_load(Path("s/1_seed=1/config.yaml").read_text())["algorithm"]
    assert (algorithm["part"], algorithm["sigma"]) == ("cma", 0.1)


def test_a_failed_job_does_not_cost_the_others(command):
    with pytest.raises(SystemExit, match="1 of"):
        command("-m", "population=-1,8", "generations=2")
    assert len(list(Path("outputs").rglob("result.json"))) == 1


def results(folder):
    return [json.loads(path.read_text()) for path in sorted(Path(folder).glob("*/result.json"))]


def test_a_sweep_ends_with_a_table_and_makes_a_report(command):
    printed = command("-m", "problem=adder", "algorithm=ga,cma", "seed=range(3)", "generations=12", "hydra.sweep.dir=s")
    assert [line.split()[:3] for line in printed.splitlines()[2:4]] == [
        ["1", "algorithm=ga", "3"],
        ["2", "algorithm=cma", "3"],
    ]
    assert "Budgets of evaluations differ" in printed and Path("s/4_algorithm=cma,seed=1").is_dir()
    assert command("report", "s") == printed
    first = next(csv.DictReader(Path("s/report.csv").read_text().splitlines()))
    assert float(first["median"]) == sorted(result["objective"] for result in results("s")[:3])[1]
    assert Path("s/report.html").read_text().count("data:image/png") == 3 + 2
    with pytest.raises(SystemExit, match="already holds a sweep"):
        command("-m", "seed=1,2", "hydra.sweep.dir=s")


def test_from_python_with_live_objects_whose_names_stay_text():
    functions = {"<script>": bowl, "broken": gaevo.minimise(lambda x: 1 / 0)}
    table = gaevo.sweep(
        "custom",
        over={"problem.fitness": functions, "seed": [0, 1]},
        generations=2,
        run_dir="s",
        **{"problem.genes": 2},
    )
    assert [(row["setting"], row["runs"]) for row in table.rows] == [("problem.fitness=<script>", 2)]
    assert list(table.failures.values()) == ["ZeroDivisionError: division by zero"] * 2
    assert "<script>" not in gaevo.report("s")[1].read_text()


def test_separate_runs_are_grouped_by_what_differs(evolve):
    for population, seed in [(8, 0), (8, 1), (9, 0)]:
        evolve("xor", population=population, seed=seed, generations=2)
    rows = csv.DictReader(gaevo.report(".")[0].read_text().splitlines())
    assert sorted((row["setting"], row["runs"]) for row in rows) == [
        ("problem=xor population=8", "2"),
        ("problem=xor population=9", "1"),
    ]


@pytest.mark.parametrize(("launcher", "number"), [("basic", signal.SIGINT), ("joblib", signal.SIGTERM)])
def test_a_signal_saves_the_whole_sweep_and_resume_finishes_it(command, evolve, launcher, number):
    settings = [
        "-m",
        f"hydra/launcher={launcher}",
        "problem=function",
        "seed=range(4)",
        "population=8,-1",
        "generations=null",
    ]
    settings += ["compile=false", "hydra.sweep.dir=s", *["hydra.launcher.n_jobs=2"] * (launcher == "joblib")]
    process = subprocess.Popen([sys.executable, "-m", "gaevo", *settings], stderr=subprocess.PIPE, text=True)
    while len(list(Path().glob("s/*/events*"))) < 4 and process.poll() is None:
        time.sleep(0.01)
    with pytest.raises(SystemExit):  # The jobs are taken, which is no failure of theirs.
        command("resume", "s")
    process.send_signal(number)
    assert "python -m gaevo resume s\n" in process.communicate()[1] and process.returncode == 128 + number
    assert len(list(Path().glob("s/*/champion.safetensors"))) == len(list(Path().glob("s/*/failure.txt"))) == 4

    end = max(len(path.read_text().splitlines()) for path in Path().glob("s/*/history.csv"))
    with pytest.raises(SystemExit, match="4 of"):
        command("resume", "s", f"generations={end}")
    assert [(result["seed"], result["generations"]) for result in results("s")] == [(seed, end) for seed in range(4)]
    assert_same(gaevo.resume("s/2_seed=1,population=8"), evolve("function", population=8, seed=1, generations=end))


def test_a_job_can_take_its_number_as_its_seed(command):
    command(
        "-m",
        "problem=function",
        "algorithm.sigma=0.1,0.2",
        "seed=${hydra:job.num}",
        "generations=2",
        "hydra.sweep.dir=s",
    )
    command("resume", "s", "generations=3")
    assert [(result["seed"], result["generations"]) for result in results("s")] == [(0, 3), (1, 3)]


def test_submitit_gives_the_same_results_and_lists_failures(evolve):
    settings = ["-m", "hydra/launcher=submitit_local", "problem=phrase", "population=8,-1", "seed=3", "generations=5"]
    run = subprocess.run(
        [sys.executable, "-m", "gaevo", *settings, "hydra.sweep.dir=s"], capture_output=True, text=True
    )
    assert run.returncode == 1 and "population is -1" in run.stdout
    assert [result["sample"] for result in results("s")] == [
        evolve("phrase", population=8, seed=3, generations=5).sample
    ]


@pytest.mark.parametrize(("problem", "best"), [("phrase", max), ("function", min)])
def test_optuna_optimises_in_the_problems_own_direction(command, problem, best):
    sweeper = ["hydra/sweeper=optuna", "hydra.sweeper.n_trials=4", "hydra.sweeper.sampler.seed=0", "hydra.sweep.dir=s"]
    command("-m", *sweeper, f"problem={problem}", "population=range(4,400)", "generations=10", "seed=0")
    scores = [result["validation"] for result in results("s")]
    found = yaml.safe_load(Path("s/optimization_results.yaml").read_text())
    assert (
        min(scores) < max(scores) and found["best_value"] == best(scores) and [*found["best_params"]] == ["population"]
    )


def test_a_job_that_fails_to_go_further_is_listed():
    gaevo.sweep({"name": "custom", "fitness": bowl, "genes": 2}, over={"seed": [0]}, generations=2, run_dir="s")
    assert len(gaevo.resume("s", generations=4).failures) == 1
    table = gaevo.resume("s", generations=4, problem={"fitness": bowl})
    assert not table.failures and results("s")[0]["generations"] == 4
