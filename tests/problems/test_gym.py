import math
import threading
import warnings
from functools import partial

import gymnasium
import numpy as np
import pytest
import torch
from everything import assert_same, search_for, seeded, small
from gymnasium import spaces
from torch import nn

import gaevo
from gaevo.engine.stopping import Stopping
from gaevo.models.recurrent import Remembering
from gaevo.problems.control import crew


def environments():
    """Classes that are pickled whole, so that a worker need not import the tests."""

    class Walk(gymnasium.Env):
        """It earns 1 for staying near its start, and a little for its speed."""

        observation_space, action_space = spaces.Box(-np.inf, np.inf, (2,)), spaces.Box(-1, 1, (1,))

        def __init__(self, log=None, drift=0.0):
            self.log, self.drift = log, drift

        def reset(self, seed=None, options=None):
            super().reset(seed=seed)
            self.place = self.np_random.normal() / 4
            return self.observe(), {}

        def observe(self):
            return np.array([100 + 5 * self.place, np.random.rand()], np.float32)

        def step(self, action):
            assert self.action_space.contains(action)
            self.place += 0.3 * float(action[0]) + self.drift
            if self.log is not None:
                self.log.append(self.place)
            return self.observe(), 1 + 0.1 * float(action[0]), abs(self.place) > 1, False, {}

    class Worn(Walk):
        """Its episodes depend on how many it has played."""

        def reset(self, seed=None, options=None):
            self.drift += 0.001
            return super().reset(seed=seed)

    return Walk, Worn


Walk, Worn = environments()


class Echo(gymnasium.Env):
    """One step, whose reward is the sum of the action."""

    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        return self.observation_space.sample(), float(np.sum(action)), True, False, {}


def gym(env, **settings):
    return {"name": "gym", "env": env, **settings}


def walk(env=Walk, **settings):
    return gym(env, **{"steps": 10, "validation_episodes": 3, "test_episodes": 3} | settings)


def in_gymnasium(network, simulator, seed):
    observation, total, over, memory = simulator.reset(seed=seed)[0], 0, False, None
    while not over:
        inputs = torch.tensor(spaces.flatten(simulator.observation_space, observation)).float()[None]
        outputs, memory = network(inputs, memory) if isinstance(network, Remembering) else (network(inputs), None)
        is_discrete = isinstance(simulator.action_space, spaces.Discrete)
        observation, reward, *ends, _ = simulator.step(int(outputs.argmax()) if is_discrete else outputs[0].numpy())
        total, over = total + reward, any(ends)
    return total


@pytest.mark.parametrize("name", ["Pendulum-v1", "Blackjack-v1"])
@pytest.mark.parametrize(
    "model",
    [
        {"hidden": []},
        {"hidden": [40, 40], "activation": "relu", "bias": False},
        {"hidden": [3], "activation": "gelu"},
        {"name": "recurrent"},
        {"name": "recurrent", "activation": "sigmoid"},
    ],
    ids=str,
)
@torch.no_grad()
def test_scores_are_those_of_the_champion_in_gymnasium_itself(name, model):
    problem = search_for(problem=gym(name, steps=15, validation_episodes=3), model=model).problem
    genomes = 0.3 * torch.randn(3, problem.space.size, generator=seeded())
    seeds = torch.randint(2**31, (3,), generator=seeded(problem.validation_seed)).tolist()
    simulator = gymnasium.make(name, max_episode_steps=15)
    expected = [np.mean([in_gymnasium(problem.champion(g), simulator, seed) for seed in seeds]) for g in genomes]
    assert problem.validate(genomes).tolist() == pytest.approx(expected, rel=1e-4)


def test_the_defaults_solve_the_cart_pole(evolve):
    result = evolve(gym("CartPole-v1", steps=100, validation_episodes=10), stop_at=100, workers=1)
    assert result.stop_reason == "stop_at" and result.objective > 90


def test_the_normalisation_follows_all_that_the_search_has_seen():
    search = search_for(problem=walk(partial(Walk, drift=0.1), batch=1), population=40, workers=1)
    first, rollouts, seen = search.problem.first_moments, search.problem.rollouts, []
    observe, step, shown = rollouts.simulator.observe, rollouts.simulator.step, []
    rollouts.simulator.observe = lambda: shown.append(observe()) or shown[-1]
    rollouts.simulator.step = lambda action: seen.append(shown[-1]) or step(action)
    search.advance(3)
    totals = search.state.totals["moments"].numpy()
    assert totals[0].tolist() == [search.env_steps] * 2 and totals[1] == pytest.approx(np.sum(seen, 0, float))
    count, sums, squares = totals + first.numpy()
    layer = search.problem.champion(torch.zeros(search.problem.space.size))[0]
    mean, spread = sums / count, np.sqrt(squares / count - (sums / count) ** 2)
    assert layer(torch.tensor(np.array([mean, mean + spread]))).numpy() == pytest.approx(
        np.eye(2)[:, 1:] * [1, 1], abs=1e-4
    )


@torch.no_grad()
def test_the_champion_keeps_the_scaling_that_it_was_validated_with(evolve):
    problem, snapshots = gym("Pendulum-v1", steps=10, validation_episodes=2), []
    result = evolve(problem, generations=25, validate_every=1, callbacks=[lambda x: snapshots.append(x.validation)])
    assert snapshots[-2] == snapshots[-1] == result.validation  # So the scaling has moved on since.
    seed = search_for(problem=problem).problem.validation_seed
    seeds, simulator = torch.randint(2**31, (2,), generator=seeded(seed)), gymnasium.make("Pendulum-v1", 10)
    for champion in (result.model, gaevo.load(result)):
        returns = [in_gymnasium(champion, simulator, seed) for seed in seeds.tolist()]
        assert np.mean(returns) == pytest.approx(result.validation, rel=1e-6)
    assert len(result.genome) == result.genes


@pytest.mark.parametrize("env", [Walk, Worn])
def test_a_run_resumes_bit_for_bit_with_another_number_of_workers(evolve, env):
    settings, held = {"problem": walk(env, validation_episodes=8, batch=1), "population": 95}, []
    watch = [lambda now: held.append(now._search.time_to_validate)]
    whole, part = (
        evolve(**settings, generations=27, workers=1, callbacks=watch),
        evolve(**settings, generations=17, workers=2),
    )
    assert_same(whole, gaevo.resume(part, generations=27, workers=2 if env is Walk else 1, **{"problem.env": env}))
    assert {*held[:17]} == {*held[17:]} == {False, True}


def test_workers_that_cannot_play_the_same_are_not_used(evolve, monkeypatch):
    monkeypatch.setattr(crew, "HIRING", 0)
    monkeypatch.setattr(crew, "worker_count", lambda workers: 2)
    lock = threading.Lock()
    result = evolve(walk(lambda: lock and Walk()), generations=2)
    assert "one process" in result.notices[-1]
    with pytest.raises(gaevo.GaevoError, match="environment cannot be sent"):
        evolve(walk(lambda: lock and Walk()), generations=2, workers=2)


def test_nor_those_that_lack_a_change_to_a_module(monkeypatch):
    monkeypatch.setattr(crew, "HIRING", 0)
    monkeypatch.setattr(crew, "worker_count", lambda workers: 2)
    monkeypatch.setattr("gymnasium.envs.classic_control.pendulum.DEFAULT_X", 0.1)
    search = search_for(problem=gym("Pendulum-v1", steps=3), population=4)
    search.advance()
    for reply in search.problem.crew.trial.replies:
        reply.result()
    search.advance()
    assert search.problem.crew.pool is None and "another episode" in search.problem.notices[-1]


@pytest.mark.parametrize(("algorithm", "steps", "episodes"), [("auto", 8_000, "auto"), ("ga", 12_000, 6)])
def test_validation_and_the_test_take_at_most_a_fifth_of_the_steps(evolve, algorithm, steps, episodes):
    problem = gym(partial(Walk, log := []), steps=20, validation_episodes=episodes)
    result = evolve(problem, algorithm=algorithm, population=24, env_steps=steps, workers=1)
    assert steps <= result.env_steps < len(log) <= 1.25 * result.env_steps and result.metrics["episodes"] > 10


def test_validations_that_the_user_asks_for_leave_the_test_its_share(evolve):
    result = evolve(gym(Walk, steps=20, validation_episodes=20), env_steps=6000, validate_every=1, workers=1)
    assert result.metrics["episodes"] >= 15


@pytest.mark.parametrize(("tests", "early", "late"), [("auto", 7.5, 9), (3000, 2, 6)])
def test_time_is_kept_for_the_ending(tests, early, late):
    search = search_for(problem=gym(Walk, steps=20, test_episodes=tests), time_limit=10, workers=1)
    stopping = Stopping(time_limit=10)
    search.run(Stopping(generations=14))
    search.seconds = early
    assert stopping(search) is None
    search.seconds = late
    assert stopping(search) == "time_limit"


def test_a_survival_bonus_is_found_and_left_out_of_the_fitness_alone(evolve):
    result, plain = (evolve(walk(survival_bonus=bonus, batch=1), generations=1) for bonus in ("auto", 0))
    assert "earns about 1 " in result.notices[0] and plain.history["best"][0] > 9
    assert result.history["best"][0] < 1 and result.objective > 5
    assert not search_for(problem=gym("CartPole-v1")).problem.bonus  # There it is the whole reward.


def test_a_dict_is_flattened_and_several_choices_are_made(evolve):
    seen = spaces.Dict(a=spaces.Discrete(3), b=spaces.Tuple([spaces.Box(0, 1, (2, 2)), spaces.MultiBinary(2)]))
    acted = spaces.MultiDiscrete([3, 4], start=[-1, 2])
    result = evolve(walk(partial(Echo, seen, acted), batch=4), generations=15, workers=1)
    assert result.objective == 1 + 5 and result.model(torch.ones(1, 9)).shape == (1, 7)


@pytest.mark.parametrize(
    ("space", "best"),
    [
        (spaces.MultiBinary(3), 3),
        (spaces.Discrete(3, start=5), 7),
        (spaces.Box(0, 2, (1, 2), np.int64), 4),
        (spaces.Box(np.float32([-np.inf, 0]), np.float32([1, 2])), 3),
    ],
    ids=str,
)
def test_other_actions(evolve, space, best):
    result = evolve(walk(partial(Echo, spaces.Discrete(1), space), batch=1), generations=20, workers=1)
    assert result.objective == best


def test_the_champion_has_the_bounds_that_are_finite(evolve):
    space = spaces.Box(np.float32([-np.inf, 0]), np.float32([1, 2]))
    result = evolve(walk(partial(Echo, spaces.Box(-1, 1, (6,)), space)), generations=1)
    actions = gaevo.load(result)(1e4 * torch.randn(50, 6, generator=seeded()))
    assert actions.amax(0).tolist() == [1, 2] and actions[:, 1].min() == 0 and actions[:, 0].min() < -10


def test_continuous_actions_stay_within_their_bounds(evolve):
    actions = evolve(**small("gym"), generations=1).model(100 * torch.randn(200, 3, generator=seeded()))
    assert actions.shape == (200, 1) and 0.5 < actions.abs().max() <= 2


@pytest.mark.parametrize("env", ["MountainCar-v0", partial(gymnasium.make, "MountainCar-v0")], ids=["id", "function"])
def test_steps_lifts_the_environments_own_limit(evolve, env):
    result = evolve(walk(env, steps=230), population=2, algorithm="ars", generations=1, init="zeros")
    assert result.history["worst"][0] == -230


def test_options_reach_the_environment(command, evolve):
    def falling(*options):
        command("problem=gym", "problem.env=Pendulum-v1", "problem.steps=4", "generations=1", "seed=0", *options)
        return gaevo.resume(options[0].partition("=")[2], quiet=True).objective

    assert falling("hydra.run.dir=a") == falling("hydra.run.dir=b", "problem.options={g:10.0}")
    assert falling("hydra.run.dir=c", "problem.options.g=90") != gaevo.resume("a", quiet=True).objective
    with pytest.raises(gaevo.GaevoError, match=r"problem\.options.*gee"):
        evolve(gym("Pendulum-v1", options={"gee": 1}))


def test_an_id_cannot_name_a_module(evolve):
    with pytest.raises(gaevo.GaevoError, match=r"problem\.env"):
        evolve(gym("planted:Thing-v0"))


def test_a_policy_that_gives_nan_fails():
    module = nn.Sequential(nn.Linear(2, 1), nn.Softsign())
    for model in (module, {"hidden": []}):
        scores = search_for(problem=walk(), model=model).problem.validate(torch.tensor([[0, 0, 0], [0, math.nan, 0]]))
        assert scores.isnan().tolist() == [False, True]


@pytest.mark.pictures
def test_a_renderer_that_fails_says_nothing_until_it_is_asked_to_play(evolve, command, capsys, monkeypatch):
    def render(self):
        warnings.warn("no display", stacklevel=1)
        raise RuntimeError("no driver")

    monkeypatch.setattr("gymnasium.envs.classic_control.PendulumEnv.render", render)
    with warnings.catch_warnings(record=True, action="always") as caught:
        result = evolve(**small("gym"), generations=1)
    assert not [x for x in caught if "display" in str(x.message)] and capsys.readouterr() == ("", "")
    with pytest.raises(SystemExit) as failure:
        command("play", result.run_dir)
    assert "no driver" in capsys.readouterr().err + str(failure.value)


def test_settings_of_cma_still_apply_with_no_name(evolve):
    result = evolve(**small("gym") | {"algorithm": {"restarts": "bipop"}}, generations=1)
    assert "part: cma" in (result.run_dir / "config.yaml").read_text()


class Tempted(gymnasium.Env):
    """Staying earns 1 a step, and hurrying `prize`, but ends the episode the `after`-th time."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(2)

    def __init__(self, prize, after):
        self.prize, self.after = prize, after

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.hurried = 0
        return 0, {}

    def step(self, action):
        self.hurried += action
        return 0, self.prize if action else self.np_random.normal(1, 0.01), self.hurried == self.after, False, {}


@pytest.mark.parametrize(("after", "limit"), [(1, {"generations": 5}), (3, {})])
def test_a_bonus_that_is_the_task_itself_is_not_lost(evolve, after, limit):
    result = evolve(walk(partial(Tempted, 3, after), steps=30), model={"hidden": []}, workers=1, **limit)
    assert result.objective > 29


def test_a_simulator_that_draws_when_it_is_made_is_the_same_in_every_process(evolve):
    problem = walk(partial(lambda kind: kind(drift=np.random.randn() / 10), Walk))
    assert_same(*(evolve(problem, generations=3, workers=workers) for workers in (1, 2)))


def test_a_module_of_the_users_is_validated_within_the_fifth(evolve):
    torch.manual_seed(0)
    result = evolve(gym(partial(Walk, log := []), steps=20), model=nn.Linear(2, 1), env_steps=5000, workers=1)
    assert result.start is not None and len(log) <= 1.25 * result.env_steps + 500
