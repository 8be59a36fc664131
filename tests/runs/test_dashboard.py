import json
import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams.metadata import SESSION_START_INFO_TAG, parse_session_start_info_plugin_data

import gaevo


def events_in(folder):
    return EventAccumulator(str(folder), {"scalars": 0, "histograms": 0}).Reload()


def curve(events, name):
    (tag,) = [tag for tag in events.Tags()["scalars"] if tag.startswith("curves/") and f" {name} " in tag]
    return [point.step for point in events.Scalars(tag)], [point.value for point in events.Scalars(tag)]


def hparams(folder):
    content = events_in(folder).PluginTagToContent("hparams")[SESSION_START_INFO_TAG]
    values = parse_session_start_info_plugin_data(content).hparams
    return {name: getattr(value, value.WhichOneof("kind")) for name, value in values.items()}


def assert_ends_on_the_result(folder):
    result, (steps, values) = json.loads((folder / "result.json").read_text()), curve(events_in(folder), "champion's")
    assert (steps[-1], values[-1]) == (result["generations"], np.float32(result["validation"]))


def bowl(x):
    return (x - 1).square().sum(-1)


def failing_after(generations):
    calls = []
    return lambda x: bowl(x) * (float("nan") if calls.append(1) or len(calls) > generations else 1)


FUNCTION = {"genes": 3, "maximise": False, "numpy": False, "algorithm": "ga"}
ENDINGS = [
    ("generations", "adder", {"generations": 8}),
    ("generations", "adder", {"generations": 19}),
    ("generations", "adder", {"generations": 20, "stop_at": None}),
    ("generations", "xor", {"generations": 777, "stop_at": None, "population": 8}),
    ("generations", "xor", {"generations": 13, "log_every": 5, "stop_at": None}),
    ("generations", "function", {"generations": 3, "start": [1.0] * 10, "problem.dimensions": 10}),
    ("evaluations", "adder", {"evaluations": 4000}),
    ("evaluations", bowl, {"evaluations": 10, "batched": False, **FUNCTION}),
    ("evaluations", bowl, {"evaluations": 107, "batched": False, **FUNCTION}),
    ("env_steps", "cartpole", {"env_steps": 500}),
    ("time_limit", "adder", {"time_limit": 1e-6}),
    ("stop_at", "adder", {}),
    ("patience", "xor", {"patience": 10, "stop_at": None, "population": 4}),
    ("callback", "adder", {"callbacks": [lambda now: now.generation == 13]}),
    ("finished", bowl, {**FUNCTION, "algorithm": "auto"}),
    ("no_finite_score", failing_after(25), {"batched": True, "noisy": False, "population": 8, **FUNCTION}),
]


@pytest.mark.parametrize(("reason", "problem", "settings"), ENDINGS)
def test_the_last_validation_is_the_results_however_a_run_stops(evolve, short_episodes, reason, problem, settings):
    result = evolve(problem, **settings)
    assert result.stop_reason == reason
    assert_ends_on_the_result(result.run_dir)


def test_the_same_after_a_signal_after_resuming_and_in_a_batch(evolve):
    with pytest.raises(KeyboardInterrupt):
        evolve(
            "adder", run_dir="run", callbacks=[lambda now: now.generation == 7 and os.kill(os.getpid(), signal.SIGINT)]
        )
    for generations in (7, 19, 19, 23):
        assert_ends_on_the_result(gaevo.resume("run", generations=generations).run_dir)
    for run in gaevo.sweep("adder", over={"seed": range(2), "generations": [8, 19]}, quiet=True).runs:
        assert_ends_on_the_result(Path(run["folder"]))


@pytest.mark.parametrize("maximise", [False, True])
def test_a_short_run_shows_every_generation_with_its_quartiles(evolve, maximise):
    def function(x):
        return bowl(x).where(x[:, 0] > -1, torch.nan)

    scores, callbacks = [], [lambda now: scores.append(now.scores.double().numpy())]
    settings = FUNCTION | {"maximise": maximise, "bounds": [-2, 2], "batched": True, "generations": 35}
    evolve(function, callbacks=callbacks, **settings)
    result = evolve(function, **settings)  # With no callback, its generations come in stretches.
    events, scores = events_in(result.run_dir), np.where(np.isfinite(scores), scores, np.nan)
    for name, share in [("best", maximise), ("lower quartile", 0.25), ("median", 0.5), ("upper quartile", 0.75)]:
        expected = np.nanquantile(scores, float(share), axis=1)
        assert curve(events, name) == (list(range(1, 36)), pytest.approx(expected, rel=1e-5))
    assert curve(events, "champion's")[1][:25] == pytest.approx(result.history["validation"][9:34])
    assert [point.step for point in events.Scalars("search/diversity")][-1] == 35


def test_log_every_holds_however_often_the_run_saves(evolve):
    events = events_in(evolve("adder", generations=13, log_every=5, checkpoint_every=1e-9).run_dir)
    assert curve(events, "median")[0] == [5, 10] and curve(events, "champion's")[0] == [10, 13]


def test_a_long_run_is_thinned_and_tags_say_what_is_good(evolve):
    events = events_in(evolve("adder", generations=2000, population=8, stop_at=None).run_dir)
    steps = curve(events, "median")[0]
    assert steps[:500] == list(range(1, 501)) and steps[-1] == 2000 and len(steps) < 700 and max(np.diff(steps)) <= 20
    assert {
        "curves/↑ champion's accuracy (higher is better)",
        "curves/↓ best squared error (lower is better)",
        "test/accuracy (higher is better)",
    } <= {*events.Tags()["scalars"]}


@pytest.mark.parametrize("shift", [0, -1000])
def test_a_few_wild_scores_do_not_squeeze_the_histogram(evolve, shift):
    result = evolve(lambda x: bowl(x) + 1e9 * (x[:, 0] < -2) + shift, generations=1, population=256, **FUNCTION)
    events = events_in(result.run_dir)
    (tag,) = events.Tags()["histograms"]
    counts = events.Histograms(tag)[0].histogram_value.bucket
    assert (
        result.history["worst"][0] > 1e8 and sum(counts) == 256 and max(counts) < 80 and ("log10" in tag) != bool(shift)
    )


def test_it_goes_on_from_the_checkpoint_with_no_gap_and_no_doubled_step(evolve):
    folder = evolve("adder", generations=10).run_dir
    shutil.copy(folder / "checkpoint.safetensors", "earlier")
    gaevo.resume(folder, generations=18)
    shutil.copy("earlier", folder / "checkpoint.safetensors")  # As if it had died before its next save.
    result, events = gaevo.resume(folder, generations=15), events_in(folder)
    assert curve(events, "median") == (list(range(1, 16)), pytest.approx(result.history["median"]))
    assert {"search/mutation_strength", "search/evaluations_per_second"} <= {*events.Tags()["scalars"]}
    assert "sample" in events.Tags()["tensors"]
    assert_ends_on_the_result(folder)


def test_hparams_has_the_result_and_what_was_swept_and_follows_new_limits():
    over = {"algorithm.crossover_rate": [0.3], "model.hidden": {"narrow": [2]}}
    gaevo.sweep("xor", over=over, generations=5, seed=0, run_dir="s", quiet=True)
    (run,) = gaevo.resume("s", generations=9).runs
    assert hparams(run["folder"]) == {
        "Test mean squared error (lower is better)": run["test_score"],
        "Evaluations": run["evaluations"],
        "Seconds": run["seconds"],
        "algorithm.crossover_rate": 0.3,
        "model.hidden": "narrow",
        "problem": "xor",
        "algorithm": "ga",
        "population": 256,
        "seed": 0,
        "generations": 9,
        "stop_at": 0.001,
    }
