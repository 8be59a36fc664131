import math

import gymnasium
import numpy as np
import onnxruntime
import pytest
import torch
from everything import Homing, search_for, seeded, small
from PIL import Image
from torch import nn

import gaevo
from gaevo.problems.control.carts import Balancing, Swinging


def test_the_cart_pole_matches_gymnasium_step_by_step():
    theirs, random = gymnasium.make("CartPole-v1").unwrapped, np.random.default_rng(0)
    for seed in range(5):
        theirs.reset(seed=seed)
        state, over = tuple(torch.tensor(theirs.state).view(4, 1, 1)), False
        while not over:
            action = int(random.integers(2))
            expected, reward, over, *_ = theirs.step(action)
            state, own_reward, done = Balancing(True).step(state, torch.tensor([[action]]))
            assert [x.item() for x in state] == pytest.approx(expected, abs=1e-5)
            assert (own_reward.item(), done.item()) == (reward, over)


def test_the_swing_up_follows_its_equations():
    x, v, angle, w, force = 2.39, 1.5, 2.0, -3.0, 10
    s, c = math.sin(angle), math.cos(angle)
    dv = (-0.6 * w**2 * s + 14.73 * s * c + 4 * force - 0.4 * v) / (4 - 1.5 * c**2)
    dw = (-0.9 * w**2 * s * c + 58.92 * s + 6 * (force - 0.1 * v) * c) / (2.4 - 0.9 * c**2)
    state, reward, done = Swinging(False).step(
        tuple(torch.tensor([x, v, angle, w]).view(4, 1, 1)), torch.full((1, 1, 1), 7.0)
    )
    assert [y.item() for y in state] == pytest.approx([x + v / 100, v + dv / 100, angle + w / 100, w + dw / 100])
    assert done and reward.item() == pytest.approx((math.cos(1.97) + 1) / 2 * math.cos(math.pi * 2.405 / 4.8), abs=1e-6)


def in_gymnasium(network, name, seed):
    simulator, total, over = gymnasium.make(name), 0, False
    observation = simulator.reset(seed=seed)[0]
    while not over:
        observation, reward, *ends, _ = simulator.step(int(network(torch.tensor(observation)[None]).argmax()))
        total, over = total + reward, any(ends)
    return total


def test_the_cart_poles_champion_balances_in_gymnasium_and_is_filmed(evolve, command):
    folder = evolve("cartpole").run_dir
    assert [in_gymnasium(gaevo.load(folder), "CartPole-v1", seed) for seed in range(3)] == [500] * 3
    assert Image.open(command("play", folder).strip()).n_frames > 20


class FixedHoming(Homing):
    batch_size = 5, 4

    def reset(self, population, episodes, generator):
        assert (population, episodes) == self.batch_size
        return super().reset(population, episodes, generator)


@pytest.mark.parametrize("environment", [Homing, FixedHoming()])
def test_a_users_module_learns_in_a_users_environment(evolve, environment):
    torch.manual_seed(0)
    module = nn.Sequential(nn.Linear(1, 3), nn.Softsign(), nn.Linear(3, 1))
    problem = {"name": "episodes", "environment": environment, "validation_episodes": 30, "test_episodes": 50}
    result = evolve(problem, model=module, population=16, generations=60)
    assert result.objective > -1.2 and result.model(torch.tensor([[2.0], [-2.0]]))[:, 0].sign().tolist() == [-1, 1]


@pytest.mark.parametrize("problem", ["cartpole", "swingup"])
def test_dropping_those_whose_episodes_are_over_changes_no_return(monkeypatch, problem):
    monkeypatch.setattr(Swinging, "steps", 90)
    monkeypatch.setattr(Balancing, "steps", 90)
    search = search_for(**small(problem))
    genomes, cases = 3 * search.restarts.initial(0)(44), search.problem.draw_cases(44, search.streams.cases.at(1))
    thinned = search.problem.score(genomes, cases)
    monkeypatch.setattr("gaevo.problems.control.simulated.can_thin", lambda model: False)
    whole = search.problem.score(genomes, cases)
    torch.testing.assert_close(thinned.score, whole.score, rtol=1e-3, atol=1e-4)
    assert thinned.tallies["env_steps"].equal(whole.tallies["env_steps"])
    assert len(thinned.score.unique()) > 10


def test_the_recurrent_model_matches_an_rnn_and_exports_with_its_memory(evolve):
    settings = small("cartpole") | {"model": "recurrent"}
    result, model = evolve(**settings, generations=1), search_for(**settings).problem.model
    weight, bias, head, head_bias = (view[0] for view in model.space.views(result.genome[None]))
    rnn, inputs = nn.RNN(4, 3), torch.randn(5, 2, 4, generator=seeded())
    rnn.load_state_dict(
        {"weight_ih_l0": weight[:, :4], "weight_hh_l0": weight[:, 4:], "bias_ih_l0": bias, "bias_hh_l0": 0 * bias}
    )
    scale = torch.tensor(Balancing(True).scale)
    gaevo.export(result.run_dir, "model.onnx")
    session, network = onnxruntime.InferenceSession("model.onnx"), gaevo.load(result.run_dir)
    batched_memory, memory, exported_memory = torch.zeros(1, 3, 2), None, np.zeros((2, 3), np.float32)
    for rows, expected in zip(inputs, rnn(inputs * scale)[0] @ head.T + head_bias):
        batched, batched_memory = model.step(result.genome[None], (rows * scale).T[None], batched_memory)
        outputs, memory = network(rows, memory)
        exported, exported_memory = session.run(None, {"inputs": rows.numpy(), "memory": exported_memory})
        assert all(torch.allclose(x, expected, atol=1e-5) for x in (batched[0].T, outputs, torch.tensor(exported)))


def test_env_steps_counts_the_steps_of_episodes_that_are_not_over(evolve):
    """On the cart-pole each of those earns 1."""
    settings = small("cartpole", "snes") | {"population": 10, "validate_every": 4}
    result = evolve(**settings, env_steps=5000)
    steps = result.history["env_steps"]
    assert steps.tolist() == (2 * result.history["total"]).cumsum().tolist()
    assert result.stop_reason == "env_steps" and steps[-2] < 5000 <= steps[-1] == result.env_steps
    assert evolve(**settings, env_steps=5000, block=4).env_steps == result.env_steps


def test_a_sweep_counts_each_runs_steps_and_charts_them(evolve, short_episodes):
    settings = small("cartpole", "snes") | {"env_steps": 3000, "quiet": True}
    sweep = gaevo.sweep(**settings, over={"seed": [0, 1, 2]}, run_dir="sweep")
    alone = [evolve(**settings, seed=seed).env_steps for seed in range(3)]
    assert [run.result["env_steps"] for runs in sweep.groups.values() for run in runs] == alone
    assert sweep.rows[0]["env_steps"] == np.median(alone)
    assert "against simulator steps" in gaevo.report("sweep")[1].read_text()


def test_env_steps_is_refused_where_there_is_no_simulator(evolve):
    with pytest.raises(gaevo.GaevoError, match="env_steps counts"):
        evolve("xor", env_steps=100)
    assert evolve("xor", generations=1).env_steps is None


class HalfBounded(Homing):
    action_bounds = [-0.25], [math.inf]


def test_an_open_bound_leaves_the_other_in_force(evolve):
    result = evolve(**small("episodes") | {"problem.environment": HalfBounded, "model.hidden": []}, generations=2)
    actions = gaevo.load(result)(torch.tensor([[-1e4], [1e4]]))
    assert math.isfinite(result.objective) and actions.min() == -0.25 and actions.max() > 10
