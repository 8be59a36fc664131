from pathlib import Path

import pandas as pd
import pytest
import torch
from everything import search_for
from orders import orders

import gaevo


def problem_for(**settings):
    return search_for(problem={"name": "table", "target": "size", **settings}).problem


def from_text(text, encoding="utf-8", **settings):
    Path("t.csv").write_bytes(text.encode(encoding))
    return problem_for(path="t.csv", **settings)


def csv(frame=None, **style):
    return (orders() if frame is None else frame).to_csv(index=False, **style)


def spelt(column, spell):
    return orders().assign(**{column: orders()[column].map(spell, na_action="ignore")})


SAVED = {
    "clean": csv,
    "semicolons": lambda: csv(sep=";", decimal=","),
    "tabs": lambda: csv(sep="\t"),
    "crlf": lambda: csv(lineterminator="\r\n"),
    "blank rows": lambda: csv().replace("\nA0005", "\n\n  \n,,,,,,\nA0005") + "\n\n",
    "title": lambda: "Orders, by size\n\n" + csv(),
    "padded title": lambda: "sep=;\nSize;;;;;;\n;;;;;;\n" + csv(sep=";"),
    "header": lambda: csv(orders().rename(columns=lambda name: f" {name.upper()} ")),
    "thousands": lambda: csv(spelt("items", "{:,}".format)),
    "european": lambda: csv(spelt("amount", lambda x: f"{x:_.2f}".replace(".", ",").replace("_", ".")), sep=";"),
    "spaced": lambda: csv(spelt("amount", lambda x: f"{x:_.2f} €".replace("_", "\u00a0"))),
    "day first": lambda: csv(date_format="%d/%m/%Y"),
    "month first": lambda: csv(date_format="%m/%d/%y"),
    "dotted": lambda: csv(date_format="%d.%m.%Y %H:%M"),
    "named month": lambda: csv(date_format="%b %d, %Y"),
    "n/a": lambda: csv(na_rep="N/A"),
    "case": lambda: csv().replace("Oslo", "OSLO", 2),
    "dash": lambda: csv(na_rep="-"),
    "yes": lambda: csv(spelt("member", {True: "Yes", False: "NO"}.get)),
}


def assert_same_rows(problem):
    clean = problem_for(data=orders())
    assert problem.labels == clean.labels == ["small", "très grand"]
    for mine, theirs in zip(problem.testing, clean.testing):
        torch.testing.assert_close(mine, theirs, equal_nan=True, rtol=0, atol=0)
    assert problem.fingerprint == clean.fingerprint


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_reads_as_the_clean_one(form):
    assert_same_rows(from_text(SAVED[form]()))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252", "utf-16"])
def test_so_does_another_encoding(encoding):
    assert_same_rows(from_text(csv(), encoding))


def test_so_do_parquet_and_xlsx():
    orders().to_parquet("t.parquet")
    with pd.ExcelWriter("t.xlsx") as book:
        pd.DataFrame({"notes": ["none"]}).to_excel(book, sheet_name="About", index=False)
        orders().to_excel(book, sheet_name="Orders", index=False, startrow=2, na_rep="n/a")
    assert_same_rows(problem_for(path="t.parquet"))
    assert_same_rows(problem_for(path="t.xlsx"))


def test_the_features_are_what_the_schema_says():
    problem = problem_for(data=orders(), test=orders()[3:4])
    names = [name for column in problem.metadata["table"]["columns"] for name in column["features"]]
    row, day = orders().iloc[3], orders()["day"][3]
    expected = {"amount": float("nan"), "amount:missing": 1, "items": row["items"], "member": row["member"]}
    expected |= {f"city={city}": row["city"] == city for city in ["Zürich", "Málaga", "Oslo"]}
    expected |= {
        "day:days": day.timestamp() / 86400,
        "day:month": day.month,
        "day:weekday": day.weekday(),
        "day:hour": 0,
    }
    expected = {name: float(value) for name, value in expected.items()}
    assert dict(zip(names, problem.testing[0][0].tolist())) == pytest.approx(expected, nan_ok=True)
    assert "identifiers: order id" in " ".join(problem.notices)


def rows(cells):
    return "x;size\n" + "".join(f"{cell};{'ab'[row % 2]}\n" for row, cell in enumerate(cells))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("x,size\n", "no rows"),
        ("x,sise\n1,a\n", 'named "size". Did you mean "sise"'),
        ("x,size\n1,a\n2,a\n3,a\n", "single class"),
        ('Title\nx,size\n"1\n",a\n\n2\n3,b\n', r"line 6 of .* has 1 cell\(s\), but the table has 2"),
        ("x,size\n1,a\n2,b,c\n", "line 3 of .* has 3 cell.*needs quotes"),
        ("x,x,size\n1,2,a\n", 'two columns named "x"'),
        (rows([*range(5, 500), "oops"]), 'row 496 below the header has "oops".*problem.missing'),
        (rows([*range(5, 50), "inf"]), 'has "inf"'),
        (rows(["1.234", "2.500", "3.125", "4"]), "could be 1.234 or 1234.*problem.decimal"),
        (rows(["01/02/2024", "03/04/2024", "05/06/2024"]), "01/02/2024.*problem.day_first"),
        (rows([*(f"{day}/01/2024" for day in range(1, 30)), "01/31/2024"]), "01/31/2024.*not a date"),
        ("x\0y", "not text"),
    ],
)
def test_a_faulty_or_ambiguous_file_gets_a_message(text, message):
    with pytest.raises(gaevo.GaevoError, match=message):
        from_text(text)


@pytest.mark.parametrize(
    ("cell", "settings", "value"),
    [
        ("1.234", {"decimal": ","}, 1234),
        ("1.234", {"decimal": "."}, 1.234),
        ("01/02/1970", {"day_first": True}, 31),
        ("01/02/1970", {"day_first": False}, 1),
        ("(1 200)", {}, -1200),
        ("12,5%", {}, 0.125),
    ],
)
def test_the_setting_settles_it(cell, settings, value):
    assert from_text(rows([cell] * 6), **settings).testing[0][0, 0].item() == pytest.approx(value)


def test_rows_with_no_target_are_dropped_and_counted_but_none_is_a_class():
    problem = from_text("x,size\n" + "1,none\n2,big\n3,\n4,NA\n" * 5)
    assert problem.labels == ["big", "none"] and "10 row(s)" in " ".join(problem.notices)


def test_codes_that_are_mostly_digits_are_identifiers():
    frame = orders().assign(ticket=[f"{'PC ' * (row % 4 == 0)}{7919 * row}" for row in range(120)])
    assert problem_for(data=frame).metadata["table"]["identifiers"] == ["order id", "ticket"]
