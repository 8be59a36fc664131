import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from everything import Homing, bowl, custom, minimised, needs, seeded
from torch import nn

import gaevo

INPUTS = torch.randn(200, 4, generator=seeded())
TABLE = {"name": "table", "data": (INPUTS, INPUTS[:, 0] > 0)}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize("batched", [True, False])
def test_a_fitness_that_has_changed_near_the_champion_is_refused(evolve, batched, noise):
    centre = [0.1]

    def cost(x):
        return (x - centre[0]).square().sum(-1).where(x.abs().amax(-1) < 1, x.abs().amax(-1) + 9) + noise * torch.randn(
            ()
        )

    run = evolve(minimised(cost, genes=3, bounds=[-9, 9], batched=batched), algorithm="cma", generations=40)
    gaevo.resume(run, generations=41, problem={"fitness": cost})
    centre[0], before = -0.1, contents(run.run_dir)
    with pytest.raises(gaevo.GaevoError, match=r"has changed.* as start"):
        gaevo.resume(run, generations=50, problem={"fitness": cost})
    assert contents(run.run_dir) == before


@pytest.mark.parametrize("problem", ["table", "tune"])
def test_so_is_a_metric(evolve, problem):
    power = [1]
    metric = gaevo.maximise(lambda chances, labels: chances[:, torch.arange(len(labels)), labels].pow(power[0]).mean(1))
    run = evolve(problem, **needs(problem), **{"problem.metric": metric}, population=8, generations=10)
    gaevo.resume(run, generations=11, problem={"metric": metric})
    power[0] = 2
    with pytest.raises(gaevo.GaevoError, match="has changed"):
        gaevo.resume(run, generations=12, problem={"metric": metric})


def test_and_an_environment(evolve, monkeypatch):
    run = evolve("episodes", **needs("episodes"), generations=10)
    monkeypatch.setattr(Homing, "steps", 7)
    with pytest.raises(gaevo.GaevoError, match="has changed"):
        gaevo.resume(run, generations=12, problem={"environment": Homing})


def test_noise_that_cannot_be_seeded_is_not_taken_for_a_change(evolve):
    own = np.random.default_rng(0)
    problem = minimised(lambda x: bowl(x) + own.normal(), genes=2)
    resumed = gaevo.resume(evolve(problem, generations=10), generations=20, problem={"fitness": problem["fitness"]})
    assert resumed.generations == 20 and "cannot seed" in resumed.notices[-1]


def network(activation):
    return nn.Sequential(nn.Linear(4, 8), nn.LayerNorm(8), activation(), nn.Linear(8, 2))


@pytest.mark.parametrize(
    ("problem", "algorithm"),
    [
        (TABLE, "low_rank_es"),
        (minimised(lambda networks: networks(INPUTS).square().mean((1, 2))), "ga"),
        (minimised(lambda network: network(INPUTS).square().mean(), batched=False), "snes"),
        (custom(lambda networks: networks(INPUTS).square().mean(1), maximise=[True, False]), "nsga2"),
    ],
)
def test_a_module_with_the_same_weights_and_other_code_is_refused(evolve, problem, algorithm):
    run = evolve(problem, model=network(nn.GELU), algorithm=algorithm, generations=2)
    again = {"problem": {name: problem[name] for name in problem.keys() & {"fitness", "data"}}, "generations": 3}
    gaevo.export(run, "exported.safetensors", model=network(nn.GELU))
    for use in [
        lambda model: gaevo.load(run, model=model),
        lambda model: gaevo.load(run, model=model, member=1 if run.front else None),
        lambda model: gaevo.load("exported.safetensors", model=model),
        lambda model: gaevo.resume(run, model=model, **again),
        lambda model: evolve(problem, model=model, algorithm=algorithm, start=run.run_dir, generations=1),
    ]:
        use(network(nn.GELU))
        with pytest.raises(gaevo.GaevoError, match="not the one that the run evolved"):
            use(network(nn.SiLU))


@pytest.mark.parametrize(
    ("name", "use"),
    [("champion", gaevo.load), ("checkpoint", gaevo.resume), ("front", lambda run: gaevo.load(run, member=1))],
)
def test_one_changed_bit_in_a_stored_tensor_is_noticed(evolve, name, use):
    run = evolve("tune", **needs("tune"), population=8, generations=2)
    content = bytearray((path := run.run_dir / f"{name}.safetensors").read_bytes())
    content[-9] ^= 1
    path.write_bytes(content)
    with pytest.raises(gaevo.GaevoError, match=f"{name}.safetensors is truncated or damaged"):
        use(run)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda text: text[: len(text) // 2],
        lambda text: text[:-3],
        lambda text: "",
        lambda text: text.replace(",", ";"),
        lambda text: text.partition("\n")[2],
        lambda text: "".join(text.splitlines(True)[:1] + text.splitlines(True)[:0:-1]),
        lambda text: text.replace("nan", ""),
    ],
)
def test_a_history_that_is_cut_or_spoilt_is_named_and_nothing_is_touched(evolve, spoil):
    folder = evolve("adder", generations=12).run_dir
    (folder / "history.csv").write_text(spoil((folder / "history.csv").read_text()))
    before = contents(folder)
    for use in (lambda: gaevo.resume(folder, generations=14), lambda: gaevo.report(folder, out="report")):
        with pytest.raises(gaevo.GaevoError, match=r"history\.csv has been"):
            use()
    assert contents(folder) == before
    (folder / "history.csv").unlink()
    assert gaevo.resume(folder, generations=14).history["generation"].tolist() == list(range(1, 15))
    assert gaevo.report(folder)[1].exists()


def test_one_that_was_saved_again_with_every_row_is_named_and_goes_on(evolve):
    run = evolve("adder", generations=12)
    shutil.copy(path := run.run_dir / "history.csv", "copy.csv")
    pd.read_csv("copy.csv").to_csv(path, index=False, na_rep="nan", lineterminator="\r\n", encoding="utf-8-sig")
    resumed = gaevo.resume(run, generations=14)
    assert resumed.history["best"][:12] == pytest.approx(run.history["best"]) and "history.csv" in resumed.notices[0]


@pytest.mark.parametrize("seed", range(8))
def test_a_game_of_unseeded_wins_and_losses_is_not_taken_for_a_change(evolve, seed):
    own = np.random.default_rng(seed)
    game = custom(lambda x: float(own.random() < 0.6), maximise=True, genes=2, batched=False, noisy=True)
    first = evolve(game, evaluations=60, population=4, seed=seed)
    assert gaevo.resume(first, evaluations=150, problem={"fitness": game["fitness"]}).calls > 140


def test_a_change_on_top_of_a_large_offset_is_noticed(evolve):
    first = evolve(minimised(lambda x: 1e6 + bowl(x).double(), genes=2), generations=10)
    with pytest.raises(gaevo.GaevoError, match="has changed"):
        gaevo.resume(first, generations=20, problem={"fitness": lambda x: 1e6 + bowl(-x).double()})


def test_rounding_near_zero_is_not(evolve):
    def two(x):
        return bowl(x) + (3e-7 if len(x) == 1 else 0), bowl(-x)

    first = evolve(custom(two, maximise=[False, False], genes=2), algorithm="nsga2", generations=30)
    assert gaevo.resume(first, generations=31, problem={"fitness": two}).generations == 31


def test_nor_is_a_module_that_samples(evolve):
    class Sampling(nn.Linear):
        def forward(self, inputs):
            return super().forward(inputs) + torch.randn(len(inputs), 1)

    problem = minimised(lambda network: network(INPUTS).square().mean(), batched=False)
    first = evolve(problem, model=Sampling(4, 1), algorithm="snes", generations=2)
    assert torch.equal(gaevo.load(first, model=Sampling(4, 1)).weight, first.model.weight)
    gaevo.resume(first, model=Sampling(4, 1), problem={"fitness": problem["fitness"]})
