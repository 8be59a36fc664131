import gc
import json
import resource
import sys
from pathlib import Path

import psutil
import pytest
import torch
from everything import DISTINCT_ALGORITHMS, bowl, minimised, needs
from torch import nn

import gaevo


def populations(rows):
    return [x for x in gc.get_objects() if type(x) is torch.Tensor and x.dim() == 2 and len(x) == rows]


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


@pytest.mark.parametrize("algorithm", DISTINCT_ALGORITHMS)
def test_a_finished_run_frees_its_population_at_once(evolve, no_collector, algorithm):
    own = minimised(lambda network: network(torch.eye(2)).sum(), batched=False)
    for keywords in [{"problem": "adder"}, {"problem": own, "model": nn.Linear(2, 1)}]:
        result = evolve(**keywords, algorithm=algorithm, population=37, generations=2, quiet=False)
        assert len(result.population) == 37 and (algorithm != "ga" or len(populations(37)) == 1)
        del result
        assert not populations(37)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce it")
@pytest.mark.parametrize(
    "keywords",
    [
        {"problem": "adder", "population": 2_000_000},
        {"problem": minimised(bowl, genes=10**9, bounds=[0, 1])},
        {"problem": "xor", "model.hidden": [30_000, 30_000], "algorithm": "snes"},
        {"problem": "tictactoe", "problem.opponent": "sampled", "problem.batch": 10**6},
        {"problem": "cartpole", "problem.test_episodes": 10**9},
    ],
)
def test_the_memory_check_comes_first_and_honours_ulimit(evolve, keywords):
    limits = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**30, limits[1]))
    try:
        with pytest.raises(gaevo.GaevoError, match=r"needs [\d,.]+ GB, but cpu has [01]\.\d+ GB free"):
            evolve(**keywords, generations=1)
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)


@pytest.mark.parametrize("shell", [True, False])
def test_a_sweep_that_dies_while_it_plans_resumes_every_job(command, monkeypatch, shell):
    mkdir = Path.mkdir

    def dying(path, *arguments, **keywords):
        if path.name.startswith("2_seed"):
            raise KeyboardInterrupt
        mkdir(path, *arguments, **keywords)

    with monkeypatch.context() as patch, pytest.raises((KeyboardInterrupt, SystemExit)):
        patch.setattr(Path, "mkdir", dying)
        if shell:
            command("-m", "problem=xor", "seed=range(5)", "generations=2", "hydra.sweep.dir=s")
        gaevo.sweep("xor", over={"seed": range(5)}, generations=2, run_dir="s")
    command("resume", "s")
    assert sorted(json.loads(path.read_text())["seed"] for path in Path("s").glob("*/result.json")) == [*range(5)]


def test_a_quiet_run_stores_its_notices_and_keeps_them_when_it_is_resumed(evolve, capsys):
    result = evolve("tune", **needs("tune"), population=4, generations=2, compile=True)
    stored = json.loads((result.run_dir / "result.json").read_text())["notices"]
    assert "Classification into 3 classes" in stored[0] and "not compiled" in stored[-1]
    assert "Classification" not in capsys.readouterr().err
    assert gaevo.resume(result, generations=3).notices == stored
