"""No row of a file is lost or invented without a word."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from orders import orders
from tables_read import every_row, from_text, rows_of

import gaevo

BARE = "".join(f"{row + 0.5},{2 if row == 40 else 100 + row},{'ab'[row % 2]}\n" for row in range(100))


@pytest.mark.parametrize("target", [2, 3, "b", "price"])
def test_a_file_with_no_header_is_refused_whatever_the_target(target):
    with pytest.raises(gaevo.GaevoError, match=r"no header.*problem\.header=false"):
        from_text(BARE, target=target)


def test_so_is_one_of_words_alone_and_one_that_repeats_its_header():
    words = "".join(f"{'pqr'[row % 3]},{'ab'[row % 2]}\n" for row in range(300))
    with pytest.raises(gaevo.GaevoError, match="no header"):
        from_text(words, target="b")
    with pytest.raises(gaevo.GaevoError, match=r"row 301 .* repeats the header"):
        from_text(("x,y\n" + words) * 2)
    assert len(every_row(from_text("x,a\n" + words, target="a"))[0]) == 300


@pytest.mark.parametrize("header", ["2021,2022,2023", "400,402,y", "x,7,y"])
def test_a_header_may_have_numbers_in_it(header):
    assert len(every_row(from_text(f"{header}\n{BARE}", target=header.split(",")[-1]))[0]) == 100


@pytest.mark.parametrize(
    ("title", "settings"),
    [
        ("", {"header": False, "target": 3}),
        ("", {"names": ["x", "z", "y"]}),
        ("x,z,y\n", {"names": ["x", "z", "y"]}),
        ("p,q,r\n", {"names": ["x", "z", "y"], "header": True}),
    ],
)
def test_the_settings_keep_every_row(title, settings):
    inputs, targets = every_row(from_text(title + BARE, **settings))
    assert inputs[:, 0].tolist() == [row + 0.5 for row in range(100)] and targets.tolist() == [0, 1] * 50


def test_names_must_be_as_many_as_the_columns_and_a_title_needs_a_header():
    with pytest.raises(gaevo.GaevoError, match=r"3 columns, but problem\.names has 2"):
        from_text(BARE, names=["x", "y"])
    with pytest.raises(gaevo.GaevoError, match=r"line 1 of .* has 1 cell"):
        from_text("Prices\n" + BARE, header=False, target=3)


def test_rows_above_the_header_are_counted():
    assert "2 row(s) above the header" in from_text("Prices\nin May\nx,z,y\n" + BARE).notices[0]


def test_predict_reads_a_file_with_no_header_with_or_without_the_target(evolve, command):
    Path("t.csv").write_text(BARE)
    run = evolve({"name": "table", "path": "t.csv", "target": 2, "header": False}, population=8, generations=2).run_dir
    frame = pd.read_csv("t.csv", header=None)
    frame.drop(columns=1).to_csv("new.csv", header=False, index=False)
    frame.iloc[:, ::-1].to_csv("turned.csv", header=False, index=False)
    printed = command("predict", run, "t.csv")
    assert len(printed.splitlines()) == 101 and printed == command("predict", run, "new.csv")
    assert printed == command("predict", run, "turned.csv", "names=[3,2,1]")
    assert gaevo.predict(run, frame).equals(gaevo.predict(run, "t.csv"))


def test_predict_knows_a_header_of_numbers_from_training(evolve):
    frame = pd.DataFrame({"400": np.arange(40) / 7, "450": np.arange(40) % 3, "y": np.arange(40) / 3})
    run = evolve({"name": "table", "data": frame, "target": "y"}, population=8, generations=2).run_dir
    frame.drop(columns="y").to_csv("new.csv", index=False)
    assert gaevo.predict(run, "new.csv").equals(gaevo.predict(run, frame))


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("line", ['1,2,"big', '1,"2,big', '1,2,"5"" big'])
@pytest.mark.parametrize("later", ["3,4,big", '3,4,"big"'])
def test_an_unclosed_quote_is_refused_with_its_line(line, later, ending):
    lines = ["Title", "x,z,y", *["1,2,small"] * 99, line, *[later] * 50]
    with pytest.raises(gaevo.GaevoError, match=r"line 102 of .* never closed"):
        from_text(ending.join(lines))


def test_a_quote_inside_a_cell_is_text_and_a_cell_of_several_lines_is_reported():
    rows = from_text("x,note,y\n" + '1,5" pipe,a\n2,"two\nlines",b\n' * 5)
    assert rows.schema["columns"][1]["categories"] == ['5" pipe', "two\nlines"]
    assert "span several lines of t.csv, in column 2" in rows.notices[0]


def test_a_space_before_a_quote_is_no_part_of_the_cell():
    rows = from_text('"x", "y"\n' + "".join(f'"{row / 4}", "{"ab"[row > 50]}"\n' for row in range(100)))
    assert rows.labels == ["a", "b"] and every_row(rows)[0][:, 0].tolist() == [row / 4 for row in range(100)]


def test_aligned_columns_gzip_and_padding_read_as_the_clean_file():
    frame = orders().dropna()[["amount", "items", "size"]]
    Path("t.csv.gz").write_bytes(gzip.compress(frame.to_csv(index=False).encode()))
    aligned = "".join(f'{amount:9.2f} {items:<6}\t"{size}"\n' for amount, items, size in frame.to_numpy())
    padded = frame.assign(empty="").to_csv(index=False, sep=";", decimal=",").replace("\n", ",,\r\n") + ";;;,,,\r\n"
    clean = every_row(rows_of(data=frame, target="size"))
    for rows in [
        rows_of(path="t.csv.gz", target="size"),
        from_text("amount  items  size\n" + aligned, target="size"),
        from_text(aligned, target=3, header=False),
        from_text(padded, target="size"),
    ]:
        np.testing.assert_equal(every_row(rows), clean)


def test_a_gzipped_file_that_is_cut_short_is_refused():
    Path("t.csv.gz").write_bytes(gzip.compress(BARE.encode())[:-20])
    with pytest.raises(gaevo.GaevoError, match="cannot read"):
        rows_of(path="t.csv.gz")


def sales(shops="ab"):
    units = np.random.default_rng(0).integers(1, 50, 60)
    return pd.DataFrame({"shop": np.repeat([*shops], 30), "units": units, "y": 9.5 * units})


def total(frame, label):
    return pd.DataFrame({"shop": [label], "units": [frame["units"].sum()], "y": [frame["y"].sum()]})


TOTALLED = {
    ("below", "61"): lambda frame: [frame, total(frame, "Total")],
    ("above", "1"): lambda frame: [total(frame, "Grand total"), frame],
    ("of sections", "31, 62"): lambda frame: [
        frame[:30],
        total(frame[:30], "a total"),
        frame[30:],
        total(frame[30:], "b total"),
    ],
    ("with no label", "61"): lambda frame: [frame, total(frame, None)],
    ("with a mean for the target", "61"): lambda frame: [frame, total(frame, "TOTAL").assign(y=frame["y"].mean())],
}


@pytest.mark.parametrize(("form", "places"), TOTALLED)
def test_totals_are_left_out_with_a_word(form, places):
    rows = from_text(pd.concat(TOTALLED[form, places](sales())).to_csv(index=False))
    np.testing.assert_equal(every_row(rows), every_row(rows_of(data=sales())))
    assert f"totals of other rows: row(s) {places} of" in rows.notices[0]


def test_a_shop_named_total_stays():
    assert len(every_row(rows_of(data=sales(["Shell", "Total"])))[0]) == 60


def test_a_total_with_no_label_is_found_above_a_footer():
    text = "x,y\n" + "".join(f"{row % 7},{row}.5\n" for row in range(100)) + ",5000\nSource: the office,\n"
    assert every_row(from_text(text))[1].max() == 99.5


def test_a_stored_run_keeps_the_rows_that_an_unclosed_quote_left_it():
    lines = ["x,y,note", *(f"{row % 7},{row}.5,a" for row in range(100))]
    lines[60] = '1,2,"a'
    assert len(every_row(from_text("\n".join(lines), legacy=True))[0]) == 60


def test_a_mean_and_a_count_below_a_total_go_with_it():
    text = "x,y\n" + "".join(f"{row % 7},{row}.5\n" for row in range(100)) + ",5000\n,50\n,100\n"
    assert len(every_row(from_text(text))[1]) == 100


def test_cells_that_are_their_columns_names_are_no_second_header():
    frame = pd.DataFrame({"male": ["male", "female", "male"] * 20, "y": ["y", "y", "n"] * 20})
    assert len(every_row(rows_of(data=frame))[1]) == 60
