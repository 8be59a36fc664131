"""Whole runs on modules that are large, or mostly frozen, or on a scale of their own."""

import copy
import itertools
import runpy
import sys
import weakref
from functools import partial

import cloudpickle
import pytest
import torch
from everything import CPU, ROOT, assert_same, search_for, seeded
from safetensors.torch import load_file
from tiny_models import prompts, tiny
from torch import nn

import gaevo
from gaevo.core.low_rank import LowRank
from gaevo.core.space import LARGE
from gaevo.models.user_module import UserModule

X = torch.randn(32, 4, generator=seeded())
WORDS = torch.arange(8)[:, None]


class Tied(nn.Module):
    """Just large enough to count as large."""

    def __init__(self):
        super().__init__()
        self.words, self.head = nn.Embedding(LARGE // 64 + 1, 64), nn.Linear(64, 1)
        self.twin = nn.Embedding(1, 64)
        self.twin.weight = self.words.weight

    def forward(self, words):
        return self.head(self.words(words) + self.twin(words))


def made(kind, seed=0):
    torch.manual_seed(seed)
    return kind()


def backbone(dtype=torch.bfloat16):
    """With 2 MB of frozen weights."""
    network = nn.Sequential(nn.Embedding(2**14, 64), nn.LayerNorm(64), nn.Linear(64, 1)).to(dtype)
    network[0].requires_grad_(False)
    return network


@gaevo.minimise
def error(networks):
    return (networks(WORDS) - 1).square().mean((-3, -2, -1))


@gaevo.minimise
def noisy_error(networks):
    return (networks(WORDS[torch.randint(8, (4,))]) - 1).square().mean((-3, -2, -1))


def megabytes(result, name="*"):
    return sum(path.stat().st_size for path in result.run_dir.glob(name)) / 1e6


def are_equal(module, other):
    return all(
        torch.equal(x, y) for x, y in zip(module.state_dict().values(), other.state_dict().values(), strict=True)
    )


@pytest.mark.parametrize("fitness", [error, noisy_error])
def test_a_large_module_learns_and_resumes_and_is_stored_once(evolve, fitness):
    module, settings = made(Tied), {"population": 8, "validate_every": 3, "repeats": 2}
    before = copy.deepcopy(module)
    straight, stopped = (evolve(fitness, model=module, **settings, generations=count) for count in (10, 4))
    assert straight.objective < 0.9 * straight.start and are_equal(module, before)
    assert megabytes(straight, "champion*") < 17 and megabytes(straight) < 3 * 17.1
    assert_same(gaevo.resume(stopped, fitness, model=made(Tied, seed=1), generations=10), straight)
    loaded = gaevo.load(straight, model=Tied)
    assert are_equal(loaded, straight.model) and loaded.twin.weight is loaded.words.weight
    assert torch.equal(nn.utils.parameters_to_vector(straight.model.parameters()), straight.genome)


def test_steps_that_are_taken_in_place_spare_the_champion(evolve):
    champions = []
    result = evolve(
        error,
        model=made(Tied),
        algorithm={"name": "low_rank_es", "step_scale": 30, "restart_every": 5},
        population=8,
        validate_every=2,
        generations=9,
        callbacks=[lambda now: champions.append((now.validation, error(now.model).item()))],
    )
    assert all(claimed == pytest.approx(found, rel=1e-5) for claimed, found in champions)
    assert result.validation == pytest.approx(error(result.model).item(), rel=1e-5)


def test_a_large_module_is_held_twice_at_most(evolve):
    centres = []

    def watched(networks):
        individuals = networks._block.individuals
        centres.append(
            weakref.ref((individuals.centre if isinstance(individuals, LowRank) else individuals).untyped_storage())
        )
        assert len({id(alive) for centre in centres if (alive := centre()) is not None}) <= 2
        return noisy_error(networks)

    result = evolve(watched, model=Tied, maximise=False, population=8, validate_every=2, repeats=2, generations=9)
    assert len(result.population) == 8 and result.validation < result.start


def test_a_large_champion_is_a_start_and_an_export(evolve):
    first = evolve(error, model=made(Tied), population=8, generations=3)
    second = evolve(error, model=made(Tied, seed=1), start=first, population=8, generations=2, batched=False)
    assert second.start == pytest.approx(first.validation, rel=1e-5)
    assert gaevo.resume(second, error, model=Tied, generations=3).validation <= second.validation
    gaevo.export(first, "all.safetensors", model=Tied)
    assert load_file("all.safetensors")["0.twin.weight"].equal(first.model.words.weight)


@pytest.mark.parametrize("algorithm", ["low_rank_es", "ga"])
def test_frozen_weights_keep_their_dtype_and_leave_only_a_checksum(evolve, algorithm):
    module, settings = made(backbone), {"algorithm": algorithm, "population": 16}
    straight, stopped = (evolve(noisy_error, model=module, **settings, generations=count) for count in (20, 7))
    assert megabytes(straight) < 0.2 and straight.validation < straight.start and "not stored" in straight.notices[1]
    assert {weights.dtype for weights in straight.model.parameters()} == {torch.bfloat16}
    assert straight.model[0].weight.data_ptr() != module[0].weight.data_ptr()
    assert_same(gaevo.resume(stopped, noisy_error, model=made(backbone), generations=20), straight)
    assert are_equal(gaevo.load(straight, model=made(backbone).requires_grad_()), straight.model)
    for use in (gaevo.load, partial(gaevo.resume, problem=noisy_error)):
        with pytest.raises(gaevo.GaevoError, match="frozen weights differ"):
            use(straight, model=made(backbone, seed=1))
    gaevo.export(straight, "all.safetensors", model=module)
    assert are_equal(gaevo.load("all.safetensors", model=made(backbone, seed=1)), straight.model)


def test_frozen_weights_that_a_function_draws_are_drawn_again(evolve):
    problem = {"name": "table", "data": (WORDS.repeat(8, 1), torch.arange(64) % 8 / 8)}
    first = evolve(problem, model=backbone, seed=5, population=8, generations=2)
    assert megabytes(first) < 0.2 and are_equal(gaevo.load(first, model=backbone), first.model)
    second = evolve(problem, model=backbone, seed=6, start=first, population=8, generations=2)
    assert second.start == pytest.approx(first.validation) and are_equal(
        gaevo.load(second, model=backbone), second.model
    )


def test_resuming_with_other_weights_frozen_is_refused(evolve):
    stopped, module = evolve(error, model=made(backbone), population=8, generations=2), made(backbone)
    module[1].requires_grad_(False)
    with pytest.raises(gaevo.GaevoError, match="other ones are frozen"):
        gaevo.resume(stopped, error, model=module)


def test_one_copy_is_lent_and_nothing_is_left_on_it(evolve):
    module, seen = nn.Sequential(nn.Linear(4, 3), nn.BatchNorm1d(3), nn.Linear(3, 1)), []
    module[2].requires_grad_(False)
    module.notes = []

    def careful(network):
        return network(X).square().mean()

    def careless(network):
        seen.append(network)
        assert not (network.notes or network.training or network[0].weight.grad is not None)
        score = careful(network)
        network.train()(X).sum().backward()
        network.notes.append(1)
        network[0].register_forward_hook(lambda *_: 0 * X[:, :3])
        for weights in network.parameters():
            weights.data += 1
        return score

    settings = {"model": module, "batched": False, "maximise": False, "population": 8, "generations": 3}
    assert_same(evolve(careless, **settings), evolve(careful, **settings))
    assert len(set(map(id, seen))) == 1


def test_frozen_weights_that_are_shared_stay_as_they_were(evolve):
    def spoiling(network):
        score = error(network)
        network[0].weight.data.mul_(0.5)
        return score

    module, settings = made(backbone), {"maximise": False, "population": 8, "generations": 2}
    assert_same(*(evolve(fitness, model=module, batched=False, **settings) for fitness in (spoiling, error)))
    module[0].max_norm = 1.0
    result = evolve(error, model=module, **settings)
    assert are_equal(module, made(backbone))
    torch.testing.assert_close(gaevo.load(result, model=module)(WORDS), result.model(WORDS), rtol=0.05, atol=0.05)


def test_a_model_that_writes_into_shared_weights_is_reported(evolve):
    module = made(backbone)
    module[0].register_forward_pre_hook(lambda layer, _: layer.weight.data.clamp_(-1, 1).is_cuda or None)
    with pytest.raises(gaevo.GaevoError, match="writes into its own frozen weights"):
        evolve(error, model=module)


def test_a_large_model_that_writes_into_its_weights_spares_the_centre(evolve):
    module = made(Tied)
    module.head.register_forward_hook(lambda layer, *_: layer.weight.data.mul_(0.5).is_cuda or None)
    result = evolve(
        error, model=module, algorithm={"name": "low_rank_es", "step_scale": 1e-6}, population=4, generations=1
    )
    torch.testing.assert_close(result.model.head.weight, module.head.weight)


def test_noise_that_shows_late_is_found_in_a_large_model(evolve):
    calls = itertools.count()
    result = evolve(
        lambda networks: error(networks) + (torch.rand(()) if next(calls) > 3 else 0),
        model=Tied,
        maximise=False,
        population=4,
        validate_every=2,
        repeats=2,
        generations=4,
    )
    assert any("The fitness is noisy" in notice for notice in result.notices)


def test_a_large_run_that_has_its_first_weights_keeps_them(evolve, monkeypatch):
    """Format 2 stored them, and its check of the module's code needs them."""
    settings = {"algorithm": {"name": "low_rank_es", "optimiser": "adamw"}, "population": 2}
    with monkeypatch.context() as earlier:
        earlier.setattr("gaevo.core.space.LARGE", 2 * LARGE)
        result = evolve(error, model=Tied, **settings, generations=1)
    assert [gaevo.resume(result, error, model=Tied, generations=count).generations for count in (1, 2)] == [1, 2]


def test_the_copy_that_is_lent_survives_being_sent_to_a_worker():
    model = UserModule(nn.Linear(4, 2), CPU)
    for _ in range(2):
        with model.lent(torch.ones(10)) as network:
            torch.testing.assert_close(network(X), X.sum(1, keepdim=True).expand(-1, 2) + 1)
        model = cloudpickle.loads(cloudpickle.dumps(model))


@pytest.mark.parametrize("rank", [1, 4])
def test_defaults_follow_each_layers_scale(evolve, rank):
    def learnt(factor):
        network = made(lambda: nn.Sequential(nn.Linear(4, 32, False), nn.ReLU(), nn.Linear(32, 1, False)))
        network[0].weight.data *= factor
        return evolve(
            lambda networks: (networks(X / factor) - X[:, :1].abs()).square().mean((1, 2)),
            model=network,
            algorithm={"name": "low_rank_es", "rank": rank},
            maximise=False,
            generations=60,
        )

    usual, huge = learnt(1), learnt(1024)
    assert usual.objective < usual.start / 30 and huge.objective == pytest.approx(usual.objective, rel=0.01)


@pytest.mark.parametrize("rank", [1, 4])
def test_whatever_the_rank_a_weight_varies_by_sigma(rank):
    algorithm = {"name": "low_rank_es", "rank": rank, "sigma": 0.1}
    search = search_for(problem="xor", model={"hidden": [40, 40]}, algorithm=algorithm, population=2000)
    state = search.prepared().algorithm
    changes = (
        search.algorithm.ask(state, search.streams.breeding.at(1)).offspring.make().written_out() - state["centre"]
    )
    assert changes.std().item() == pytest.approx(0.1, rel=0.05)
    assert torch.linalg.matrix_rank(search.problem.space.views(changes)[2][0], atol=1e-4) == rank


class Policy(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(inputs, 130), nn.Tanh(), nn.Linear(130, 130), nn.Linear(130, outputs))

    def forward(self, x):
        return self.layers(x)


@pytest.mark.parametrize("model", [Policy, {"hidden": [130, 130]}, {"name": "recurrent", "hidden": [130]}], ids=str)
@torch.no_grad()
def test_episodes_need_no_weights_written_out(short_episodes, monkeypatch, model):
    search = search_for(problem="swingup", model=model, algorithm="low_rank_es", population=6, **{"problem.batch": 2})
    state, (breeding, cases) = search.prepared().algorithm, search.streams.begin(1)
    proposal, cases = search.algorithm.ask(state, breeding), search.problem.draw_cases(6, cases)
    expected = search.problem.score(proposal.offspring.make().written_out(), cases).score
    monkeypatch.setattr(LowRank, "written_out", None)
    torch.testing.assert_close(search.scorer(proposal, cases, state)[1].score.double(), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", ["gpt2", "llama", "t5"])
def test_a_language_model_learns_a_reward_and_is_saved_as_itself(evolve, name):
    def share_of_sevens(model):
        tokens = model.generate(**prompts(), max_new_tokens=3, min_new_tokens=3, do_sample=False)[..., -3:]
        return -(tokens - 7).abs().float().mean((-2, -1))

    module = tiny(name)
    result = evolve(share_of_sevens, model=module, maximise=True, population=64, generations=8, validate_every=4)
    assert result.objective > result.start and len(result.notices) == 1
    result.model.save_pretrained("tuned")
    assert share_of_sevens(type(module).from_pretrained("tuned")).item() == pytest.approx(result.objective)


def test_the_example_runs(monkeypatch, capsys):
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    words = ["<pad>", "<s>", "</s>", "?", "What", "Describe", "Where", "Why", "is", "do", *"abcdefghijkl."]
    splitter = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, unk_token="?"))
    splitter.pre_tokenizer = pre_tokenizers.Whitespace()
    PreTrainedTokenizerFast(tokenizer_object=splitter, pad_token="<pad>", eos_token="</s>").save_pretrained("tiny")
    (module := tiny("t5")).save_pretrained("tiny")
    monkeypatch.setattr(sys, "argv", ["fine_tune.py", "--model", "tiny", "--minutes", "0.003", "--save", "tuned"])
    runpy.run_path(str(ROOT / "examples/fine_tune.py"), run_name="__main__")
    assert "After: a held-out reward of" in capsys.readouterr().out
    assert type(module).from_pretrained("tuned").num_parameters() == module.num_parameters()
