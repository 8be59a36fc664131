"""Runs the examples of each page, in order, in an empty folder.

Python's run whole, and assert their own results. So does a command that ends in a claim, such as `# test score > 0.9`.
Any other is cut short, and has to leave a finite score. `DOCS_SEED` stands in for the seed that a reader would draw.
"""

import io
import json
import operator
import os
import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
import torch
from everything import ROOT, write_idx

import gaevo
from gaevo.engine.search import Search
from gaevo.engine.stopping import Stopping

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SEED = int(os.environ.get("DOCS_SEED", 0))


def examples(page):
    return re.findall(r"^```(python|sh|yaml)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def check_command(line, command):
    (program, *arguments), earlier = shlex.split(line, comments=True), {*Path().rglob("result.json")}
    claim = re.search(r"# test score ([<>]) (\S+)$", line)
    with pytest.MonkeyPatch.context() as patch:
        if not claim:
            limits = Stopping.__call__
            patch.setattr(Stopping, "__call__", lambda self, s: "generations" if s.generation >= 3 else limits(self, s))
            patch.setattr(Stopping, "generations_left", lambda self, search: 1)
        command(*arguments)
    scores = [json.loads(path.read_text())["objective"] for path in {*Path().rglob("result.json")} - earlier]
    assert program == "gaevo" and None not in scores
    if claim:
        holds = operator.gt if claim[1] == ">" else operator.lt
        assert scores and all(holds(score, float(claim[2])) for score in scores), (line, scores)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_the_examples_give_what_they_claim(page, command, monkeypatch):
    for module in ("runs.launch", "api.ask_tell"):
        monkeypatch.setattr(f"gaevo.{module}.given_or_drawn", lambda seed: SEED if seed is None else seed)
    monkeypatch.setattr(Search, "_compile", lambda self, state: None)
    monkeypatch.setattr("sys.stdin", io.StringIO("5\nq\n"))
    monkeypatch.syspath_prepend(Path.cwd())
    shutil.copytree(ROOT / "examples", "examples")
    write_idx(Path("fashion-mnist"))
    torch.manual_seed(SEED)
    namespace = {"__name__": "example"}
    for language, code in examples(page):
        if named := re.fullmatch(r"# (\S+\.(?:py|yaml))\n(.*)", code, re.DOTALL):
            Path(named[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(named[1]).write_text(named[2])
        elif language == "python":
            assert "\nassert " in code, f"This example checks nothing:\n{code}"
            exec(compile(code, page.name, "exec"), namespace)
        else:
            for line in code.replace("\\\n", "").splitlines():
                check_command(line, command)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for link, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / (link or page.name)
        assert target.exists()
        headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_reference_is_that_of_the_docstrings_and_has_every_public_name():
    page = runpy.run_path(str(ROOT / "scripts/api_reference.py"))["page"]()
    assert page == (ROOT / "docs/api.md").read_text("utf-8"), "Run python scripts/api_reference.py."
    assert all(f"### {name}\n" in page or f"`{name}`" in page for name in gaevo.__all__)
    assert "|  |" not in page
