import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

import gaevo
from gaevo.engine.ranks import Ranks

SETTINGS = {"problem": "adder", "population": 45, "block": 8, "seed": 0, "stop_at": None}
ARGUMENTS = ["problem=adder", "population=45", "block=8", "seed=0", "stop_at=null", "hydra.run.dir=shared"]


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
    yield
    torch.set_num_threads(threads)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


def torchrun(*arguments):
    launcher = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={free_port()}",
    ]
    return subprocess.run(
        [sys.executable, *launcher, "-m", "gaevo", *arguments], check=True, capture_output=True, text=True
    )


def test_two_ranks_run_and_resume_as_one_process_does(evolve):
    assert torchrun(*ARGUMENTS, "generations=null", "time_limit=0.05").stdout.count("Stopped after") == 1
    end = len(Path("shared/history.csv").read_text().splitlines()) + 12
    torchrun("resume", "shared", f"generations={end}", "time_limit=null")
    assert torch.equal(gaevo.resume("shared").population, evolve(**SETTINGS, generations=end).population)


def test_when_a_rank_is_killed_the_other_exits_and_the_run_resumes_alone(evolve):
    world = os.environ | {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}
    command = [sys.executable, "-m", "gaevo", *ARGUMENTS, "generations=null"]
    ranks = [subprocess.Popen(command, env=world | {"RANK": rank}, stderr=subprocess.PIPE, text=True) for rank in "01"]
    while not list(Path().glob("shared/events*")) and ranks[0].poll() is None:
        time.sleep(0.01)
    time.sleep(0.1)
    ranks[1].kill()
    ranks[1].communicate()
    assert "another rank has stopped" in ranks[0].communicate(timeout=60)[1] and ranks[0].returncode == 1
    end = len(Path("shared/history.csv").read_text().splitlines()) + 5
    assert torch.equal(
        gaevo.resume("shared", generations=end).population, evolve(**SETTINGS, generations=end).population
    )


def test_two_ranks_share_a_budget_for_a_function_of_one_individual(evolve):
    Path("single.py").write_text("def f(x):\n    open('calls', 'a').write('.')\n    return x.square().sum()\n")
    problem = {"fitness": "single.f", "genes": 3, "maximise": False, "batched": False}
    settings = [f"problem.{name}={value}" for name, value in problem.items()]
    torchrun("problem=custom", *settings, "evaluations=61", "seed=0", "hydra.run.dir=shared")
    calls = len(Path("calls").read_text())
    shared, alone = gaevo.resume("shared", problem=problem), evolve({"name": "custom", **problem}, evaluations=61)
    assert calls == shared.calls <= 61
    assert (shared.objective, shared.calls, shared.evaluations) == (alone.objective, alone.calls, alone.evaluations)


def test_ranks_that_have_bred_other_populations_stop(monkeypatch):
    sums = []

    def gathered(places, own, group):
        sums.append(own)
        places[:] = sums[0], own

    monkeypatch.setattr(torch.distributed, "all_gather_object", gathered)
    ranks, genomes = Ranks(1, 2), torch.tensor([[1.0, torch.nan], [3.0, 4.0]])
    for _ in range(2):
        ranks.require_same({"genomes": genomes.clone(), "is_flat": torch.tensor(True)})
    with pytest.raises(gaevo.GaevoError, match="rank 1 has bred another population"):
        ranks.require_same({"genomes": genomes.flip(0), "is_flat": torch.tensor(True)})
