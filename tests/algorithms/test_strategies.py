import numpy as np
import pytest
import torch
from everything import CPU, drawn, next_proposal, search_for, seeded
from scipy.stats import rankdata

from gaevo.algorithms.de import distinct_others
from gaevo.algorithms.strategy import by_rank
from gaevo.core.space import Segment, Space
from gaevo.operators.optimisers import adamw, clipup


@pytest.mark.parametrize(
    ("algorithm", "function", "evaluations"),
    [("cma", "ellipsoid", 6500), ("cma", "rosenbrock", 9000), ("snes", "ellipsoid", 9000), ("de", "sphere", 30000)],
)
def test_each_reaches_the_optimum_in_its_known_budget(evolve, algorithm, function, evaluations):
    problem = {"name": "function", "function": function}
    assert evolve(problem, algorithm=algorithm, evaluations=evaluations, stop_at=1e-6).stop_reason == "stop_at"


def test_equal_costs_share_their_ranks():
    costs = torch.tensor([3.0, 1, 3, torch.inf, 0, torch.inf, 3])
    assert by_rank(torch.arange(1.0, 8), costs).tolist() == rankdata(costs).tolist()


def test_a_trial_is_made_from_three_distinct_others_with_equal_chance():
    source = drawn()
    draws = torch.stack([torch.stack(distinct_others(5, 3, source)) for _ in range(1000)])
    for own, others in enumerate(draws.unbind(2)):
        assert all(len({own, *row}) == 4 for row in others.tolist())
        assert sorted(others[:, 2].bincount(minlength=5).tolist())[1:] == pytest.approx([250] * 4, abs=50)


def test_adamw_matches_torch():
    centre, memory = torch.randn(5, generator=seeded()), torch.zeros(2, 5)
    reference = torch.nn.Parameter(centre.clone())
    optimiser = torch.optim.AdamW([reference], lr=0.1, weight_decay=0.2, eps=1e-12)
    for age, gradient in enumerate(torch.randn(20, 5, generator=seeded(1)), 1):
        settings = {"learning_rate": 0.1, "weight_decay": 0.2, "beta1": 0.9, "beta2": 0.999}
        step, memory = adamw(gradient, centre, memory, torch.tensor(float(age)), **settings)
        centre, reference.grad = centre - step, gradient
        optimiser.step()
    assert torch.allclose(centre, reference, atol=1e-4)


def test_clipup_gathers_speed_up_to_its_limit():
    gradient, memory, speeds = torch.tensor([30.0, 40]), torch.zeros(2, 2), []
    for _ in range(4):
        step, memory = clipup(gradient, gradient, memory, None, learning_rate=1.0, max_speed=None, momentum=0.9)
        speeds.append(step.norm().item())
    assert speeds == pytest.approx([1, 1.9, 2, 2])


def test_bounds_act_as_mirrors():
    space = Space([Segment("x", (5,), bounds=(1, 3))], CPU)
    assert space.fold(torch.tensor([[2.5, 3.5, 0.25, 6, -2.5]]) / space.units).tolist() == [[2.5, 2.5, 1.75, 2, 1.5]]


def test_the_low_rank_pass_equals_that_of_the_weights_written_out():
    search = search_for(problem="adder", algorithm="low_rank_es", population=11)
    individuals, model = next_proposal(search).offspring.make(), search.problem.model
    genomes = individuals.written_out()
    for inputs in (torch.rand(2, 9, generator=seeded()), torch.rand(11, 2, 9, generator=seeded())):
        assert torch.allclose(model(individuals, inputs), model(genomes, inputs), atol=1e-5)
    changes = genomes - search.prepared().algorithm["centre"]
    assert torch.allclose(changes[:5], -changes[6:], atol=1e-6)
    assert torch.linalg.matrix_rank(model.space.views(changes)[2], atol=1e-5).tolist() == [1] * 11


def test_ars_takes_the_papers_step():
    search = search_for(problem="function", algorithm={"name": "ars", "top": 0.4}, population=10, init="zeros")
    algorithm, state = search.algorithm, search.prepared().algorithm
    proposal = algorithm.ask(state, search.streams.begin(1)[0])
    genomes, rewards = proposal.offspring.make(), torch.tensor([3.0, 9, 1, 4, 0, 8, 2, 5, 6, 7])
    directions = genomes[:5] / 0.03
    assert not state["centre"].any() and genomes[5:].equal(-genomes[:5])
    expected = 0.02 / (2 * np.std([9, 2, 3, 8])) * ((9 - 2) * directions[1] + (3 - 8) * directions[0])
    torch.testing.assert_close(algorithm.tell(state | proposal.notes, genomes, -rewards)["centre"], expected)


def test_cma_keeps_its_steps_above_a_floor_and_restarts_when_told():
    search = search_for(problem="function", algorithm={"name": "cma", "least_sigma": 0.2, "restart_every": 60})
    search.advance(60)
    assert search.algorithm.spread(search.state.algorithm).square().mean().sqrt() == pytest.approx(0.2)
    assert search.prepared().algorithm["age"] == 0


def test_a_settled_cma_keeps_its_shape_and_follows_the_size_of_the_costs():
    search = search_for(problem="function", algorithm={"name": "cma", "settle_after": 5}, population=6)
    search.advance(5)
    algorithm, state = search.algorithm, search.state.algorithm
    proposal = algorithm.ask(state, search.streams.begin(6)[0])
    steps, costs = proposal.offspring.make().double() - state["centre"], torch.tensor([0.0, 1, 2, 3, 4, 50])
    after = algorithm.tell(state | proposal.notes, steps, costs)
    assert torch.allclose(steps[:3], -steps[3:], atol=1e-5)
    assert all(after[name].equal(state[name]) for name in ("sigma", "covariance")) and after["age"] == 6
    weights = ((costs - costs.mean()) / costs.std(correction=0)).double()
    assert torch.allclose(after["centre"], state["centre"] - 2 * weights @ steps / 6, atol=1e-5)
