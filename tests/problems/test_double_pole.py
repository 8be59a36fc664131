"""genoxide has an independent simulator, in Rust."""

import numpy as np
import pytest
import torch
from everything import search_for, seeded
from genoxide import nn
from genoxide.problems import control
from PIL import Image

from gaevo.problems.control import double_pole
from gaevo.problems.control.double_pole import TwoPoles

SOLVER = torch.tensor(
    [2.0636, 1.0286, -0.7286, -0.2449, -1.4068, -0.4488, -3.6029, 3.2078, 0.8375, -0.0802, -0.7423, 1.5587]
)  # From a run without velocities.


def theirs(genome, velocities):
    return nn.Elman(6 if velocities else 3, 2, 1, output_activation="tanh", bias=False).policy(genome.double().numpy())


def ours(velocities):
    return search_for(problem={"name": "double_pole", "velocities": velocities}, compile=False).problem


def test_the_motion_matches_step_by_step():
    actions = [0, 0.001, -0.001, *np.random.default_rng(0).uniform(-0.3, 0.3, 100)]
    given = iter(actions)
    expected = control.DoublePole().episode(lambda seen, action: action.fill(next(given)), len(actions))
    poles = TwoPoles(True)
    state = tuple(torch.tensor([0, 0, np.radians(4), 0, 0, 0], dtype=torch.float64).view(6, 1, 1))
    for step, (action, row) in enumerate(zip(actions, expected), 1):
        state, reward, done = poles.step(state, torch.tensor([[[10.0 * action]]], dtype=torch.float64))
        assert [x.item() for x in state] == pytest.approx(row, abs=1e-10)
        assert done.item() == (step == len(expected)) == (not reward.item())
    assert 10 < len(expected) < len(actions)


def test_the_steps_match():
    problem = ours(True)
    genomes = torch.randn(20, problem.space.size, generator=seeded())
    evaluation = problem.score(genomes, ())
    assert evaluation.score.tolist() == [control.DoublePole().run(theirs(x, True), 1000) for x in genomes]
    assert evaluation.tallies["env_steps"].tolist() == (evaluation.score + 1).tolist()


def test_gruaus_fitness_and_test_match(monkeypatch):
    monkeypatch.setattr(double_pole, "SUCCESS_STEPS", 1020)
    problem, task = ours(False), control.DoublePole(velocities=False)
    genomes = SOLVER * torch.tensor([1, 0.97, 0.9, 0])[:, None]
    expected = [task.damping_fitness(theirs(genome, False)) for genome in genomes]
    assert problem.score(genomes, ()).score.tolist() == pytest.approx(expected, rel=0.05)
    assert problem._starts_balanced(SOLVER) == pytest.approx(task.generalization(theirs(SOLVER, False)), abs=3)


@pytest.mark.parametrize(("needed", "steps"), [(200, 70), (626, 50)])
def test_an_episode_goes_on_only_for_a_network_that_generalises(monkeypatch, needed, steps):
    monkeypatch.setattr(TwoPoles, "steps", 50)
    monkeypatch.setattr(double_pole, "SUCCESS_STEPS", 70)
    monkeypatch.setattr(double_pole, "LEAST_STARTS", needed)
    scores = ours(False).validate(torch.stack([0 * SOLVER, SOLVER])).tolist()
    assert scores[0] < 50 and scores[1] == steps


def test_a_solution_is_played_to_its_end_once(monkeypatch):
    monkeypatch.setattr(TwoPoles, "steps", 50)
    monkeypatch.setattr(double_pole, "SUCCESS_STEPS", 70)
    problem = ours(False)
    assert problem.validate(SOLVER[None]) == 70
    monkeypatch.setattr(TwoPoles, "step", None)
    assert problem.validate(SOLVER[None]) == 70
    with pytest.raises(TypeError):
        problem.validate(1.001 * SOLVER[None])


def test_it_is_filmed(evolve, command, short_episodes):
    folder = evolve("double_pole", compile=False, generations=1).run_dir
    assert Image.open(command("play", folder).strip()).n_frames > 1
