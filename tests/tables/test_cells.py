"""What cells mean, and what their columns become."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from tables_read import every_row, from_text, rows_of

import gaevo
from gaevo.sklearn import EvolvedClassifier
from gaevo.tables import columns

X = np.random.default_rng(0).uniform(0, 5, 100)
BRIEF = {"population": 8, "generations": 2}


def kinds(rows):
    return {column["name"]: column["kind"] for column in rows.schema["columns"]}


@pytest.mark.parametrize(
    ("code", "cell", "mark"),
    [
        (-200, "-200.0", "."),
        (-200, "-200,00", ","),
        (-200.0, "-200", "."),
        ("-200,0", "-200", ","),
        (-999.9, "-9.998999999999999773e+02", "."),
        (9999, "9,999.00", "."),
        (0, "0.0", "."),
    ],
)
def test_a_missing_code_matches_by_value(code, cell, mark):
    lines = "".join(f"{x};{x}\n" for x in [-20.5, 200.0, 2.5, 99.99] * 5).replace(".", mark)
    inputs, targets = every_row(from_text(f"x;y\n{lines}{cell};1\n1;{cell}\n", missing=[code], task="regression"))
    assert len(targets) == 21 and np.isnan(inputs[:, 0]).tolist() == [False] * 20 + [True] and targets[-1] == 1


def test_error_cells_are_missing_in_csv_as_in_xlsx():
    frame = pd.DataFrame({"x": ["#DIV/0!", "#REF!", *X[2:]], "y": [*X[:-1], "#VALUE!"]})
    frame.to_excel("t.xlsx", index=False)
    inputs, _ = in_csv = every_row(from_text(frame.to_csv(index=False)))
    np.testing.assert_equal(in_csv, every_row(rows_of(path="t.xlsx")))
    assert len(inputs) == 99 and np.isnan(inputs[:, 0]).sum() == 2


@pytest.mark.parametrize("delimiter", ";,")
def test_predict_reads_numbers_as_the_training_table_was_written(evolve, delimiter):
    Path("t.csv").write_text("price;rate;y\n" + "".join(f"{n}.{7 * n:03};0,{n};{n},5\n" for n in range(1, 99)))
    run = evolve({"name": "table", "path": "t.csv", "target": "y"}, **BRIEF).run_dir
    Path("new.csv").write_text(f"price{delimiter}rate\n45.500{delimiter}1\n")
    assert gaevo.predict(run, "new.csv").equals(gaevo.predict(run, pd.DataFrame({"price": [45_500], "rate": [1]})))


@pytest.mark.parametrize("other", ["CAFÉ", "cafe\u0301", "café.", "“café”"])
def test_labels_and_categories_that_differ_only_in_form_are_one(other):
    words = ["café", "tea"] * 45 + [other] * 10
    frame = pd.DataFrame({"x": X, "drink": words, "y": words})
    rows = rows_of(data=frame)
    inputs, targets = every_row(rows)
    assert rows.labels == ["café", "tea"] and f'"{other}" as "café"' in rows.notices[0]
    assert inputs[:, 1:].sum(0).tolist() == np.bincount(targets).tolist() == [55, 45]
    assert len(rows_of(data=frame, categorical=["y"]).labels) == 3


def test_signs_keep_labels_apart():
    labels = [".5", "5", "<5", ">5", "A", "A+", "A-", "B", "C", "D"]
    assert rows_of(data=pd.DataFrame({"x": X, "y": labels * 10})).labels == labels


@pytest.mark.parametrize("form", ["frame", "floats", "integers"])
def test_a_column_far_from_zero_keeps_its_detail(evolve, form):
    steps = np.arange(100) % 20

    def table(start):
        x = (start + steps[:, None]).astype(int if form == "integers" else float)
        return (pd.DataFrame({"x": x[:, 0]}) if form == "frame" else x), steps / 3

    near, far = (evolve({"name": "table", "data": table(start)}, **BRIEF) for start in (5, 1_700_000_005))
    assert far.metrics["r2"] == pytest.approx(near.metrics["r2"], abs=1e-4)
    expected = gaevo.predict(near.run_dir, table(5)[0])
    assert np.allclose(gaevo.predict(far.run_dir, table(1_700_000_005)[0]), expected, atol=1e-4)
    started = evolve({"name": "table", "data": table(1_700_000_005)}, start=far.run_dir, **BRIEF)
    assert started.start == pytest.approx(far.validation, rel=1e-4)


def test_a_target_far_from_zero_is_refused():
    with pytest.raises(gaevo.GaevoError, match="too coarse for the target"):
        rows_of(data=(X[:, None], 1.7e9 + X))


def test_missing_codes_hold_in_arrays(evolve):
    coded, blank = (np.where(X < 1, code, X)[:, None] for code in (-200, np.nan))
    result = evolve({"name": "table", "data": (coded, X), "missing": [-200]}, **BRIEF)
    assert result.objective == evolve({"name": "table", "data": (blank, X)}, **BRIEF).objective
    assert gaevo.predict(result.run_dir, coded).equals(gaevo.predict(result.run_dir, blank))


def test_and_in_an_estimator_whose_classes_they_leave_alone():
    coded, blank = (np.where(X < 1, code, X)[:, None] for code in (0, np.nan))
    told = EvolvedClassifier(**BRIEF, random_state=0, settings={"problem.missing": [0]}).fit(coded, X > 2)
    plain = EvolvedClassifier(**BRIEF, random_state=0).fit(blank, X > 2)
    assert np.array_equal(told.predict_proba(coded), plain.predict_proba(blank))


def test_identifiers_are_left_out_and_codes_with_leading_zeros_are_categories():
    shuffled = np.random.default_rng(0).permutation(100)
    frame = pd.DataFrame({"line": range(1, 101), "PID": 526301100 + 70 * shuffled, "Order": shuffled, "paid": shuffled})
    frame = frame.assign(zip=["02134", "10001", "94110", "60601"] * 25, units=["007", *shuffled[1:]], y=X)
    rows = from_text(frame.to_csv())
    assert rows.schema["identifiers"] == ["unnamed 1", "line", "PID", "Order"]
    assert kinds(rows) == {"paid": "number", "zip": "category", "units": "number"}
    assert kinds(from_text(frame.to_csv(), numeric=["zip", "Order"])).keys() == {"Order", "paid", "zip", "units"}


@pytest.mark.parametrize(("room", "features"), [(1000, 300), (120, 121)])
def test_features_tell_every_category_from_the_others(monkeypatch, room, features):
    monkeypatch.setattr(columns, "MOST_CATEGORIES", room)
    stores, levels = np.arange(18_000) % 300, np.random.default_rng(0).normal(size=300)
    rows = rows_of(data=pd.DataFrame({"store": [f"s{store}" for store in stores], "y": levels[stores]}))
    inputs, targets = rows.test[0].double().nan_to_num().numpy(), rows.test[1].numpy()
    weights = np.linalg.solve(inputs.T @ inputs, inputs.T @ targets)
    assert inputs.shape[1] == features and np.allclose(inputs @ weights, targets, atol=1e-5)


@pytest.mark.parametrize(
    ("first", "counts", "is_regression"),
    [
        (0, [300, 310, 200, 100, 45, 20, 6, 3, 4, 1], True),  # Poisson.
        (0, [600, 200, 90, 40, 10], True),
        (3, [10, 53, 681, 638, 199, 18], True),  # Ratings.
        (0, [50, 50, 50], False),
        (0, [178, 182, 177, 183, 181, 182, 181, 179, 174, 180], False),  # The digits.
        (1, [70, 76, 17, 13, 9, 29], False),
        (0, [20, 300, 100, 10], False),
    ],
)
def test_counts_and_ratings_are_regression(first, counts, is_regression):
    y = np.random.default_rng(0).permutation(np.repeat(first + np.arange(len(counts)), counts))
    frame = pd.DataFrame({"x": np.resize(X, len(y)), "y": y})
    rows = rows_of(data=frame)
    assert (rows.labels is None) == ("a count or a rating" in " ".join(rows.notices)) == is_regression
    for settings in ({"data": frame, "task": "classification"}, {"data": (frame[["x"]].to_numpy(), y)}):
        assert len(rows_of(**settings).labels) == len(counts)


def test_brackets_keep_ranges_apart():
    frame = pd.DataFrame({"age": ["[0,5)", "(0,5]"] * 20, "y": np.arange(40) / 3})
    assert len(rows_of(data=frame).schema["columns"][0]["categories"]) == 2


def test_padded_quantities_and_measurements_with_names_like_identifiers_stay_numbers():
    shuffled = np.random.default_rng(0).permutation(100)
    padded = [f"{number:04}" for number in 20 * shuffled]
    rows = from_text(pd.DataFrame({"time": padded, "lipid": shuffled, "avg_order": shuffled, "y": padded}).to_csv())
    assert kinds(rows) == dict.fromkeys(["time", "lipid", "avg_order"], "number") and rows.labels is None


def test_categories_that_are_merged_are_reported():
    rows = rows_of(data=pd.DataFrame({"genotype": ["AA", "Aa", "AA", "aa"] * 25, "y": X}))
    assert any("'Aa'" in notice and "problem.categorical" in notice for notice in rows.notices)
