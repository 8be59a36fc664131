import math

import pytest
import torch
from everything import ALGORITHMS, Homing, minimised, needs
from torch import nn

INPUTS, TARGETS = torch.tensor([[0.0, 0], [0, 1], [1, 0], [1, 1]]), torch.tensor([False, True, True, False])


def wrong(networks):
    return ((networks(INPUTS)[..., 0] > 0) != TARGETS).float().mean(-1)


@pytest.mark.parametrize("algorithm", ["de", "ga"])
def test_weights_stay_ordinary_under_accuracy(evolve, algorithm):
    result = evolve(minimised(wrong, inputs=2, outputs=1), model="mlp", algorithm=algorithm, generations=250, seed=1)
    assert result.model(INPUTS).flatten().sign().tolist() == [-1, 1, 1, -1]
    assert result.population.abs().max() < 100


@pytest.mark.parametrize("algorithm", [*ALGORITHMS, {"name": "ga", "mutation": "self_adaptive"}], ids=str)
def test_so_does_a_gene_that_the_score_ignores(evolve, algorithm):
    problem = minimised(lambda x: (x[:, :3] - 1).abs().sum(1).clamp(min=0.01), genes=4)
    result = evolve(problem, algorithm=algorithm, population=48, generations=200)
    assert result.genome.abs().max() < 200 and result.population.abs().max() < 300


def test_and_a_strategys_step_does_not_wander_off(evolve):
    assert evolve(minimised(lambda x: torch.rand(len(x)), genes=3), algorithm="snes").population.abs().max() < 300
    widest = []
    flat = minimised(lambda x: widest.append(x.abs().max().item()) or 0 * x[:, 0], genes=3)
    evolve(flat, algorithm="cma", generations=1500)
    assert max(widest) < 50


@pytest.mark.parametrize("algorithm", ["de", "ga"])
def test_but_a_gene_that_has_far_to_go_gets_there(evolve, algorithm):
    far = torch.tensor([150, -30, 20_000, 0.5])
    result = evolve(minimised(lambda x: (x - far).square().sum(1), genes=4), algorithm=algorithm, generations=400)
    assert torch.allclose(result.genome, far, atol=0.1)


@pytest.mark.parametrize("algorithm", ["de", "ga"])
def test_a_flat_score_does_not_pile_genes_on_their_bounds_and_a_slope_does(evolve, algorithm):
    flat = evolve(minimised(lambda x: 0 * x[:, 0], genes=5, bounds=[-5, 5]), algorithm=algorithm, generations=100)
    assert (flat.population.abs() == 5).float().mean() < 0.1 and flat.population.std(0).min() > 2
    slope = evolve(minimised(lambda x: x.sum(1), genes=5, bounds=[-5, 5]), algorithm=algorithm, generations=100)
    assert slope.objective == -25


@pytest.mark.parametrize("seed", range(4))
def test_differential_evolution_finds_a_well_in_a_plateau(evolve, seed):
    well = minimised(lambda x: (x - 3).abs().amax(1).clamp(max=0.5), genes=3, bounds=[-5, 5])
    assert evolve(well, algorithm="de", seed=seed, stop_at=0).objective == 0


class Overflowing(nn.Linear):
    """Its outputs are infinite once its first bias is positive."""

    def __init__(self, inputs, outputs):
        super().__init__(inputs, outputs)
        nn.init.constant_(self.bias, -0.1)

    def forward(self, inputs):
        return super().forward(inputs) + torch.where(self.bias[0] > 0, math.inf, 0)


@pytest.mark.parametrize("batched", [True, False])
def test_a_network_whose_outputs_are_not_finite_is_never_the_champion(evolve, batched):
    problem = minimised(lambda network: (network(INPUTS) < 1e9).float().mean((-1, -2)), batched=batched)
    result = evolve(problem, model=Overflowing(2, 1), population=32, generations=5)
    assert result.non_finite and result.model(INPUTS).isfinite().all()


def test_nor_in_an_episode(evolve):
    class Hurrying(Homing):
        def step(self, state, action):
            return state, (action[..., 0] > 1e9).float(), action[..., 0] != action[..., 0]

    result = evolve("episodes", **{"problem.environment": Hurrying}, model=Overflowing, algorithm="ga", generations=10)
    assert result.history["best"].max() == 6 and result.model(torch.ones(1, 1)).isfinite().all()


@pytest.mark.parametrize("problem", ["adder", "tictactoe"])
def test_nor_in_a_problem_whose_objective_would_not_show_it(evolve, problem):
    genes = evolve(problem, **needs(problem), generations=1).genes
    huge, redrawn = torch.full((genes,), 1e30), {"name": "simple_ga", "mutation": {"name": "reset", "rate": 1}}
    result = evolve(problem, **needs(problem), start=huge, algorithm=redrawn, generations=2)
    assert result.start is None and result.genome.abs().max() <= 1


def test_a_module_that_masks_its_outputs_on_purpose_is_not_broken(evolve):
    class Masking(nn.Linear):
        def forward(self, inputs):
            return super().forward(inputs).masked_fill(torch.tensor([False, False, True]), -math.inf)

    problem = minimised(lambda networks: networks(INPUTS).softmax(-1)[..., 0].mean(1))
    result = evolve(problem, model=Masking(2, 3), generations=10)
    assert result.objective < 0.1 and not result.non_finite


@pytest.mark.parametrize("algorithm", ["auto", "de", "ga"])
def test_a_slope_that_shows_only_further_out_is_found(evolve, algorithm):
    terraces = minimised(lambda x: ((x / 100).round() - 5).abs().sum(1), genes=2)
    assert evolve(terraces, algorithm=algorithm, generations=100).objective == 0
    faint = minimised(lambda x: (x - 1000).abs().sum(1) * (1 + 0.2 * torch.randn(len(x))), genes=2)
    assert (evolve(faint, algorithm=algorithm, generations=200).genome - 1000).abs().max() < 1


def test_and_none_is_left_behind_when_all_have_far_to_go(evolve):
    result = evolve(minimised(lambda x: (x.double() - 1e6).square().sum(1), genes=8), stop_at=100)
    assert result.stop_reason == "stop_at"


def test_a_score_that_is_flat_wherever_it_was_tried_says_so(evolve):
    result = evolve(minimised(lambda x: 0 * x[:, 0], genes=2), generations=100)
    assert "Nothing beat the first" in result.notices[-1] and result.population.abs().max() < 1e4
