import base64
import csv
import io
import json
from pathlib import Path

import numpy as np
import pytest
from bs4 import BeautifulSoup
from PIL import Image, ImageColor

import gaevo
from gaevo.sweeps.curves import chart
from gaevo.sweeps.groups import Run
from gaevo.sweeps.ranking import rankings


def page_of(*paths):
    return BeautifulSoup(gaevo.report(*paths)[1].read_text("utf-8"), "html.parser")


def assert_every_legend_entry_shows(page, settings):
    charts = [figure for figure in page.find_all("figure") if figure.ul]
    assert len(charts) >= 3
    for figure in charts:
        png = base64.b64decode(figure.img["src"].partition(",")[2])
        pixels = np.array(Image.open(io.BytesIO(png)).convert("RGB"))
        assert len({entry.text for entry in figure.find_all("li")}) == settings
        for swatch in figure.find_all("b"):
            assert (pixels == ImageColor.getrgb(swatch["style"].removeprefix("color: "))).all(2).sum() >= 20


def test_settings_that_are_all_solved_at_their_first_validation_show(short_episodes):
    over = {"algorithm.crossover_rate": [n / 10 for n in range(10)]}
    table = gaevo.sweep("cartpole", over=over, seed=0, stop_at=12, population=8, algorithm="ga", run_dir="s")
    assert {(run["generations"], run["validation"]) for run in table.runs} == {(10, 12)}
    for pictures in Path("s").glob("*/pictures.json"):
        pictures.unlink()
    assert_every_legend_entry_shows(page_of("s"), 10)


def test_long_labels_stay_whole_and_each_chart_names_its_own_measure(monkeypatch):
    names, labels = {f"{'a very long name ' * 8}{size}": size for size in (8, 64)}, []
    gaevo.sweep("adder", over={"population": names, "generations": [1, 25], "seed": [0, 1]}, run_dir="s")
    monkeypatch.setattr("gaevo.sweeps.page.chart", lambda curves, x, y: labels.append(y) or chart(curves, x, y))
    assert_every_legend_entry_shows(page_of("s"), 4)
    assert labels == ["accuracy (higher is better)"] * 2 + ["squared error (lower is better)"]


def test_several_folders_get_a_report_of_their_own_with_a_row_for_each_run(evolve):
    gaevo.sweep("function", over={"seed": range(3)}, generations=2, run_dir="s")
    own = {path: path.read_bytes() for path in gaevo.report("s")}
    noisy = evolve({"name": "function", "noise": 1}, generations=2)
    table, html, runs = gaevo.report("s", noisy)
    assert {path: path.read_bytes() for path in own} == own and table.parts[0] == "outputs"
    rows = list(csv.DictReader(runs.read_text().splitlines()))
    results = [json.loads(Path(row["folder"], "result.json").read_text()) for row in rows]
    assert len(rows) == 4 and [float(row["test_score"]) for row in rows] == [result["objective"] for result in results]
    assert f"{noisy.objective:.4g} ± {noisy.objective_error:.2g}" in html.read_text("utf-8")


def test_only_settings_of_one_task_are_ranked_together():
    over = {"problem.function": ["sphere", "rastrigin"], "generations": [1, 30]}
    rows = gaevo.sweep("function", over=over, seed=0).rows
    assert [(row["task"], row["rank"], row["setting"].split()[1], row["better"]) for row in rows] == [
        (f"function problem.function={name}", rank, f"generations={generations}", "lower")
        for name in over["problem.function"]
        for rank, generations in [(1, 30), (2, 1)]
    ]


def ranking(maximise=False, **scores):
    """A number is a test score, None a run that found nothing feasible, and a list the evaluations to stop_at."""

    def run(score):
        result = {"objective_name": "score", "maximise": maximise, "feasible": score is not None}
        ending = {"objective": score or 0, "stop_reason": "generations", "evaluations": 1000}
        if isinstance(score, list):
            ending = {"objective": 1 / score[0], "stop_reason": "stop_at", "evaluations": score[0]}
        return Run(Path(), result | ending, {"choices.problem": "function", "stop_at": 1, "validate_every": 1}, {})

    (only,) = rankings({label: [*map(run, some)] for label, some in scores.items()})
    return only


@pytest.mark.parametrize(("maximise", "order"), [(False, "abc"), (True, "cba")])
def test_the_rank_follows_the_direction_and_p_is_corrected_for_every_pair(maximise, order):
    outcome = ranking(maximise, b=range(10, 15), a=range(5), c=range(20, 25))
    assert "".join(standing.label for standing in outcome.standings) == order
    assert [standing.p for standing in outcome.standings[1:]] == pytest.approx([3 * 2 / 252] * 2)
    assert "is more than chance" in outcome.verdict


def test_three_seeds_prove_nothing_even_with_ties():
    verdict = ranking(a=[1, 1, 1], b=[2, 2, 2]).verdict
    assert "over b may be chance" in verdict and "at least 4 seeds" in verdict


def test_alike_settings_seldom_give_a_leader_by_chance():
    trials = np.random.default_rng(0).random((200, 2, 10))
    assert 2 <= sum("more than chance" in ranking(a=a, b=b).verdict for a, b in trials) <= 18


def test_reaching_the_target_sooner_wins_and_infeasible_runs_count_as_the_worst():
    standings = ranking(slow=[[900]] * 3, short=[2, 3, 4], quick=[[100]] * 3, lucky=[[10], None, None]).standings
    assert [standing.label for standing in standings] == ["quick", "slow", "short", "lucky"]


def test_a_leader_that_the_test_does_not_favour_has_no_margin():
    outcome = ranking(a=[5] * 26 + [9] * 24, b=[1] * 24 + [6] * 26)
    assert [(standing.label, standing.p) for standing in outcome.standings] == [("a", None), ("b", 1)]


def test_functions_that_share_a_name_are_other_tasks():
    functions = {"near": lambda x: x.square().sum(-1), "far": lambda x: x.square().sum(-1) + 1}
    table = gaevo.sweep("custom", over={"problem.fitness": functions}, genes=2, maximise=False, generations=2)
    assert [row["task"] for row in table.rows] == ["custom problem.fitness=near", "custom problem.fitness=far"]


def test_a_setting_that_finds_nothing_feasible_comes_last():
    def corner(x):
        return gaevo.Evaluation(x.sum(-1), constraints=[(x - 4).square().sum(-1) - 0.01])

    over, settings = {"generations": [1, 60], "seed": [0, 1]}, {"algorithm": "ga", "population": 32, "run_dir": "s"}
    table = gaevo.sweep(corner, over=over, genes=3, bounds=[-5, 5], maximise=False, **settings)
    assert [(row["setting"], row["runs"], row["infeasible"]) for row in table.rows] == [
        ("generations=60", 2, 0),
        ("generations=1", 0, 2),
    ]
    assert [run["test_score"] is None for run in table.runs] == [True, True, False, False]
    assert_every_legend_entry_shows(page_of("s"), 1)
