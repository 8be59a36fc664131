"""Each individual gives what the module itself gives with that individual's weights written into it."""

import copy
from dataclasses import dataclass

import pytest
import torch
import torch.nn.functional as F
from everything import CPU, seeded
from tiny_models import prompts, tiny
from torch import nn

import gaevo
from gaevo.core.low_rank import Change, LowRank, factor_sizes
from gaevo.models.calls import flatten
from gaevo.models.user_module import UserModule
from gaevo.problems.networks import Block, Networks

pytestmark = pytest.mark.usefixtures("no_gradients")
GREEDY = {"max_new_tokens": 6, "do_sample": False}


@pytest.fixture
def no_gradients():
    with torch.no_grad():
        yield


def population(module, rank=1, count=4, written_out=False, sigma=0.25):
    """Its networks, each of them as an ordinary module, and the model."""
    model = UserModule(module, CPU, may_keep_dtypes=True)
    factors = sigma * torch.randn(count, sum(factor_sizes(model.space, rank)), generator=seeded())
    individuals, modules = LowRank(model.space, rank, model.own_genome(), factors), []
    for numbers in factors:
        modules.append(own := copy.deepcopy(module).eval())
        pieces = iter(numbers.split(factor_sizes(model.space, rank)))
        for weights in (x for x in own.parameters() if x.requires_grad):
            left, right = next(pieces), next(pieces)
            change = left.view(rank, -1).T @ right.view(rank, -1) if weights.dim() > 1 else left
            weights += change.view_as(weights)
    return (
        Networks(Block(model, individuals.written_out() if written_out else individuals, torch.float32)),
        modules,
        model,
    )


def assert_as_alone(outputs, expected, tolerance=2e-4):
    compared = 0
    for index, alone in enumerate(expected):
        for ours, theirs in zip(flatten(outputs)[0], flatten(alone)[0], strict=True):
            if torch.is_tensor(theirs):
                torch.testing.assert_close(ours[index], theirs, rtol=tolerance, atol=tolerance, check_dtype=False)
                compared += 1
    assert compared and not torch.equal(*flatten(outputs)[0][0][:2])


def assert_same_tokens(tokens, expected):
    for ours, theirs in zip(tokens, expected, strict=True):
        assert ours.tolist() == F.pad(theirs, (0, ours.shape[1] - theirs.shape[1])).tolist()
    assert len({str(own.tolist()) for own in tokens}) > 1


def forbid_writing_out(monkeypatch, but=()):
    written_out = Change.written_out
    monkeypatch.setattr(LowRank, "written_out", None)
    monkeypatch.setattr("gaevo.models.varied.FEW_OUTPUTS", 0)
    monkeypatch.setattr(Change, "written_out", lambda self: written_out(self) if self.centre.shape in but else 1 / 0)


@pytest.mark.parametrize(("rank", "written_out"), [(1, False), (3, False), (1, True)])
@pytest.mark.parametrize("name", ["gpt2", "llama", "t5", "bert"])
def test_a_transformer_gives_each_ones_outputs(name, rank, written_out, monkeypatch):
    networks, modules, model = population(tiny(name), rank, written_out=written_out)
    inputs = prompts() | {"labels": prompts(seed=1)["input_ids"], "output_hidden_states": True}
    networks(**inputs)
    forbid_writing_out(monkeypatch)
    outputs = networks(**inputs)
    assert outputs.loss.shape == (4,) and outputs.logits.shape == (4, 3, 5, 23) and not model.notices
    assert_as_alone(outputs, [module(**inputs) for module in modules])


@pytest.mark.parametrize(("rank", "written_out"), [(1, False), (3, False), (1, True)])
@pytest.mark.parametrize("name", ["gpt2", "llama", "t5"])
def test_it_generates_each_ones_tokens(name, rank, written_out, monkeypatch):
    networks, modules, model = population(tiny(name), rank, written_out=written_out)
    networks.generate(**prompts(), **GREEDY)
    forbid_writing_out(monkeypatch)
    # T5's table of positions has a row for each token, which must not be taken for a batch of 4 times 2.
    for inputs in (prompts(), prompts(rows=2, length=8), prompts(rows=1, length=4)):
        assert_same_tokens(networks.generate(**inputs, **GREEDY), [x.generate(**inputs, **GREEDY) for x in modules])
    assert not model.notices


@pytest.mark.parametrize("options", [{"num_beams": 2, "num_return_sequences": 2}, {"use_cache": False}], ids=str)
@pytest.mark.parametrize("name", ["gpt2", "t5"])
def test_other_ways_to_generate(name, options):
    (networks, modules, model), options = population(tiny(name), count=2), options | GREEDY | {"min_new_tokens": 6}
    inputs = prompts(rows=2)
    assert_same_tokens(networks.generate(**inputs, **options), [x.generate(**inputs, **options) for x in modules])
    assert not model.notices


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("name", ["gpt2", "llama", "t5"])
def test_prompts_with_padding_and_without_are_both_batched(name, order):
    networks, modules, model = population(tiny(name))
    for inputs in [prompts(), prompts() | {"attention_mask": torch.ones(3, 5, dtype=torch.int64)}][::order] * 2:
        assert_same_tokens(networks.generate(**inputs, **GREEDY), [x.generate(**inputs, **GREEDY) for x in modules])
    assert not model.notices


def test_each_generates_from_its_own_prompts():
    networks, modules, model = population(tiny("llama"))
    own = [prompts(seed=seed) for seed in range(4)]
    tokens = networks.each.generate(**{key: torch.stack([x[key] for x in own]) for key in own[0]}, **GREEDY)
    assert_same_tokens(tokens, [module.generate(**inputs, **GREEDY) for module, inputs in zip(modules, own)])
    assert not model.notices


def test_sampling_is_batched_and_its_trial_uses_up_no_draws():
    networks, _, model = population(tiny("gpt2"))

    def sampled():
        torch.manual_seed(0)
        return networks.generate(**prompts(), max_new_tokens=6, do_sample=True)

    assert torch.equal(sampled(), sampled()) and not model.notices


def test_those_that_finish_early_are_padded_when_they_go_one_by_one():
    networks, modules, model = population(tiny("gpt2"))
    inputs, options = prompts(rows=1), GREEDY | {"prefix_allowed_tokens_fn": lambda row, _: [range(2, 23, 7)][row]}
    expected = [module.generate(**inputs, **options) for module in modules]
    assert len({x.shape for x in expected}) > 1
    assert_same_tokens(networks.generate(**inputs, **options), expected)
    assert "generate, so its networks are scored one by one" in model.notices[0]


@pytest.mark.parametrize("name", ["encoder", "encoder with the sequence first"])
def test_attention_reads_its_weights_without_calling_a_layer(name, monkeypatch):
    networks, modules, model = population(tiny(name), rank=2)
    inputs = {"src": torch.randn(5, 5, 16, generator=seeded()), "mask": torch.ones(5, 5).triu(1).bool()}
    networks(**inputs)
    forbid_writing_out(monkeypatch, but=[(48, 16), (16, 16)])
    assert_as_alone(networks(**inputs), [module(**inputs) for module in modules])
    assert not model.notices


def test_frozen_weights_stay_in_bfloat16():
    module = tiny("llama").bfloat16()
    for name, weights in module.named_parameters():
        weights.requires_grad = "norm" in name or "o_proj" in name
    networks, modules, model = population(module)
    logits = networks(**prompts()).logits
    assert networks.dtype == torch.bfloat16 and logits.dtype == torch.float32
    expected = torch.stack([module(**prompts()).logits for module in modules]).float()
    assert (logits - expected).norm() < 0.15 * (expected - expected.roll(1, 0)).norm()
    assert networks.generate(**prompts(), **GREEDY).shape[:2] == (4, 3) and not model.notices


@dataclass(frozen=True)
class Pair:
    mean: torch.Tensor
    rest: dict


class Odd(nn.Module):
    """It uses its weights in every way but the usual one."""

    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(7, 6), nn.Parameter(torch.randn(1, 4, 6))
        self.mixer, self.decay = nn.Conv1d(6, 6, 3, padding=1), nn.Parameter(torch.randn(6))
        self.scale, self.head = nn.Parameter(torch.tensor(2.0)), nn.Linear(6, 6)
        self.head.weight.requires_grad = False

    def forward(self, tokens, *, gain=1.0):
        hidden = self.mixer((self.words(tokens) + self.places[:, : tokens.shape[1]]).mT).mT
        logits = (self.head(hidden) * (1 + self.decay.exp())) @ self.words.weight.T * self.scale * gain
        return Pair(logits.mean(1), {"logits": [logits], "nothing": None, "decay": self.decay})

    def looking(self, tokens):
        logits = self(tokens).rest["logits"][0]
        return logits if logits.isfinite().all() else None

    def centred(self, tokens):
        return (logits := self.looking(tokens)) - logits.mean(0)

    def total(self, tokens):
        return self.looking(tokens).sum().item(), str(self.scale.item())

    def distribution(self, tokens):
        return torch.distributions.Normal(self(tokens).mean, 1, validate_args=False)


@pytest.mark.parametrize("rank", [1, 2])
@pytest.mark.parametrize(
    ("method", "is_batched"), [("forward", True), ("looking", True), ("centred", False), ("words", True)]
)
def test_any_use_of_a_weight_and_any_method(method, is_batched, rank):
    torch.manual_seed(0)
    (networks, modules, model), tokens = population(Odd(), rank), torch.randint(7, (5, 3))
    assert_as_alone(getattr(networks, method)(tokens), [getattr(module, method)(tokens) for module in modules], 1e-3)
    assert bool(model.notices) != is_batched


def test_numbers_text_and_weights_come_back_for_each():
    (networks, modules, _), tokens = population(Odd()), torch.randint(7, (5, 3), generator=seeded())
    totals, texts = networks.total(tokens)
    assert totals.tolist() == pytest.approx([module.total(tokens)[0] for module in modules], rel=1e-3)
    assert [float(text) for text in texts] == pytest.approx([module.scale.item() for module in modules])
    torch.testing.assert_close(networks.words.weight, torch.stack([module.words.weight for module in modules]))
    assert networks.head.weight.shape == (6, 6) and networks.words.num_embeddings == 7


def test_what_cannot_be_done_is_explained():
    (networks, _, _), tokens = population(Odd()), torch.randint(7, (5, 3), generator=seeded())
    with pytest.raises(gaevo.GaevoError, match=r"type Normal.*batched=false"):
        networks.distribution(tokens).sample()
    with pytest.raises(gaevo.GaevoError, match=r"has no parameters\(\)"):
        networks.parameters()
    with pytest.raises(gaevo.GaevoError, match=r"\[4, rows, ...\].*not \[5, 3\]"):
        networks.each(tokens)
    networks(tokens)
    with pytest.raises(IndexError):
        networks(tokens + 7)
    networks = population(tiny("gpt2"))[0]
    with pytest.raises(gaevo.GaevoError, match="type DynamicCache"):
        networks(**prompts(), past_key_values=networks(**prompts()).past_key_values)


class Hoarder(nn.Module):
    """It keeps a weight where no module would look for it."""

    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(3, 3), nn.Linear(3, 2)
        self.kept = [self.first.weight]

    def forward(self, x):
        return self.second(x + 1e-5 * x @ self.kept[0])


def test_a_weight_that_gets_past_the_fast_ways_is_never_left_unchanged():
    (networks, modules, model), x = population(Hoarder()), torch.randn(5, 3, generator=seeded())
    assert_as_alone(networks(x), [module(x) for module in modules], 1e-6)
    assert "one by one" in model.notices[0]


@pytest.mark.parametrize("rows", [2, 40], ids=["by a thin convolution", "written out"])
@pytest.mark.parametrize("rank", [1, 2])
def test_convolutions(rows, rank):
    module = nn.Sequential(
        nn.Conv2d(2, 4, 3, 2, 1), nn.GroupNorm(2, 4), nn.Conv2d(4, 4, 3, groups=2), nn.Conv2d(4, 3, 1)
    )
    (networks, modules, model), x = population(module, rank), torch.randn(rows, 2, 8, 8, generator=seeded())
    assert_as_alone(networks(x), [module(x) for module in modules])
    assert not model.notices


class Treacherous(nn.Module):
    """Each method does on a later call what it did not do on the first."""

    def __init__(self):
        super().__init__()
        self.layer, self.places, self.cache = nn.Linear(3, 3), nn.Embedding(16, 3), {}

    def looking(self, x, centre=False):
        hidden = self.layer(x) if self.layer(x).isfinite().all() else None
        return hidden - hidden.mean(0) if centre else hidden

    def forward(self, x):
        top = (hidden := self.layer(x)).abs().max()
        return hidden / top if top > 100 else hidden

    def capped(self, x):
        top = (hidden := self.layer(x)).abs().max()
        return hidden / top if top > 3 else hidden

    def centring(self, x):
        return self.looking(x - x.mean(0))

    def placing(self, x):
        return self.looking(x) + self.places(torch.arange(x.shape[1])[:, None])[:, 0]

    def caching(self, x):
        return x @ self.cache.setdefault("twice", 2 * self.layer.weight)


ROWS = torch.randn(4, 2, 16, 3, generator=seeded())


@pytest.mark.parametrize(
    ("first", "later"),
    [
        (lambda n: n(ROWS[0]), lambda n: n(1000 * ROWS[0])),
        (lambda n: n.capped(0.5 * ROWS[0]), lambda n: n.capped(9 * ROWS[0])),
        (lambda n: n.looking(ROWS[0], centre=False), lambda n: n.looking(ROWS[0], centre=True)),
        (lambda n: n.placing(ROWS[0, :, :1]), lambda n: n.placing(ROWS[0])),
        (lambda n: n.caching(ROWS[0]), lambda n: n.caching(ROWS[1])),
    ],
    ids=["forward", "threshold", "flag", "length", "cache"],
)
def test_a_later_call_is_not_trusted_on_the_word_of_an_unlike_one(first, later):
    torch.manual_seed(0)
    networks, modules, _ = population(Treacherous())
    first(networks)
    assert_as_alone(later(networks), [later(module) for module in modules])


def test_individuals_inputs_are_not_mixed_though_they_were_alike_at_first():
    networks, modules, _ = population(Treacherous())
    networks.each.centring(ROWS[:1].expand_as(ROWS))
    assert_as_alone(networks.each.centring(ROWS), [module.centring(x) for module, x in zip(modules, ROWS)])


@pytest.mark.parametrize(
    "options",
    [
        {"prefix_allowed_tokens_fn": lambda row, _: range(3, 23) if row < 3 else [9]},
        {"num_beams": 2, "return_dict_in_generate": True, "output_scores": True, "min_new_tokens": 6},
    ],
    ids=["a function of the row", "the indices of beams"],
)
def test_the_numbers_of_rows_are_each_ones_own(options):
    networks, modules, _ = population(tiny("gpt2"))
    found, *expected = (x.generate(**prompts(), **GREEDY, **options) for x in (networks, *modules))
    if "num_beams" in options:
        found, expected = found.beam_indices, [x.beam_indices for x in expected]
    assert_same_tokens(found, expected)


def test_layers_of_a_list_are_indexed_and_the_networks_are_not():
    networks, modules, _ = population(tiny("gpt2"))
    assert [len(layer.ln_1.weight) for layer in networks.transformer.h] == [4, 4]
    torch.testing.assert_close(networks.transformer.h[-1].ln_1.weight[3], modules[3].transformer.h[1].ln_1.weight)
    with pytest.raises(gaevo.GaevoError, match="cannot be indexed"):
        list(networks)
    with pytest.raises(gaevo.GaevoError, match="type Embedding"):
        networks.get_input_embeddings()(prompts()["input_ids"])
