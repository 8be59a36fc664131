import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from orders import orders

import gaevo

WITH_ONNXRUNTIME_ALONE = """
import csv, datetime, json, math, sys
import numpy as np, onnxruntime

schema = json.load(open("model.schema.json", encoding="utf-8"))

def features(column, cell):
    if column["kind"] == "category":
        return [cell == category for category in column["categories"]]
    if column["kind"] == "date":
        day = datetime.date.fromisoformat(cell)
        values = [(day - datetime.date(1970, 1, 1)).days, day.month, day.weekday(), 0]
    else:
        values = [cell == "True" if column["kind"] == "yes_no" else float(cell or math.nan)]
    return values + [not cell] * column["flag"]

rows = csv.DictReader(open("orders.csv", encoding="utf-8"))
inputs = [[x for column in schema["columns"] for x in features(column, row[column["name"]])] for row in rows]
logits = onnxruntime.InferenceSession("model.onnx").run(None, {"inputs": np.float32(inputs)})[0]
assert not {"torch", "gaevo"} & sys.modules.keys()
print(json.dumps([[schema["target"]["labels"][row.argmax()], float(1 / np.exp(row - row[0]).sum())] for row in logits]))
"""


@pytest.fixture
def run(evolve):
    orders().to_csv("orders.csv", index=False)
    return evolve({"name": "table", "path": "orders.csv", "target": "size"}, population=64, generations=100).run_dir


def test_predict_matches_columns_by_name_and_agrees_with_evaluate(run, command):
    orders().iloc[:, ::-1].drop(columns="size").rename(columns=str.title).to_csv("new.csv", sep=";", decimal=",")
    printed = command("predict", run, "new.csv")
    assert printed == command("predict", run, "orders.csv")
    header, *rows = csv.reader(printed.splitlines())
    assert header == ["order id", "p(small)", "p(très grand)", "prediction"] and len(rows) == 120
    right = np.mean([row[-1] for row in rows] == orders()["size"])
    assert json.loads(command("evaluate", run, "orders.csv"))["accuracy"] == right > 0.85


def test_an_unseen_category_is_reported_and_an_absent_column_refused(run, capsys):
    unseen, empty = (gaevo.predict(run, orders().assign(city=city)) for city in ("Quito", None))
    assert unseen.equals(empty) and "120 row(s)" in capsys.readouterr().err
    with pytest.raises(gaevo.GaevoError, match='named "city"'):
        gaevo.predict(run, orders().drop(columns="city"))


def test_labels_keep_their_spelling_and_formulas_stay_text(evolve, command):
    for labels, printed in [(["=1+1", "@x"], ["'=1+1", "'@x"]), (["-1", "01"], ["-1", "01"])]:
        Path("t.csv").write_text("x,y\n" + "".join(f"{n % 2},{labels[n % 2]}\n" for n in range(40)))
        folder = evolve({"name": "table", "path": "t.csv", "target": "y"}, population=32, generations=60).run_dir
        assert [row[-1] for row in csv.reader(command("predict", folder, "t.csv").splitlines())][1:3] == printed


def test_onnx_and_the_schema_reproduce_predict(run, command):
    command("export", run, "model.onnx")
    printed = subprocess.run([sys.executable, "-c", WITH_ONNXRUNTIME_ALONE], check=True, capture_output=True).stdout
    labels, chances = zip(*json.loads(printed))
    expected = gaevo.predict(run, "orders.csv")
    assert list(labels) == expected["prediction"].tolist() and np.allclose(chances, expected["p(small)"], atol=1e-5)
    session = onnxruntime.InferenceSession("model.onnx")
    assert session.run(None, {"inputs": np.zeros((1, 11), np.float32)})[0].shape == (1, 2)


def test_an_exported_safetensors_file_stands_in_for_the_run(run, command):
    command("export", run, "model.safetensors")
    assert command("predict", "model.safetensors", "orders.csv") == command("predict", run, "orders.csv")
    assert torch.equal(gaevo.load("model.safetensors")(torch.ones(2, 11)), gaevo.load(run)(torch.ones(2, 11)))
