"""Runs the examples of each page, in order, in an empty folder. Long searches are cut short."""

import io
import re
import shlex
import shutil
from pathlib import Path

import pytest
from everything import ROOT, write_idx

from gaevo.engine.search import Search
from gaevo.engine.stopping import Stopping

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run_and_the_links_lead_somewhere(page, command, monkeypatch, short_episodes):
    limits = Stopping.__call__
    monkeypatch.setattr(Stopping, "__call__", lambda self, s: "generations" if s.generation >= 3 else limits(self, s))
    monkeypatch.setattr(Stopping, "generations_left", lambda self, search: 1)
    monkeypatch.setattr(Search, "_compile", lambda self, state: None)
    monkeypatch.setattr("sys.stdin", io.StringIO("5\nq\n"))
    shutil.copytree(ROOT / "examples", "examples")
    write_idx(Path("fashion-mnist"))
    monkeypatch.syspath_prepend(Path.cwd())
    text, namespace = page.read_text("utf-8"), {"__name__": "example"}
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        if named := re.fullmatch(r"# (\S+\.(?:py|yaml))\n(.*)", code, re.DOTALL):
            Path(named[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(named[1]).write_text(named[2])
        elif language == "python":
            exec(code, namespace)
        elif language == "sh":
            for line in code.replace("\\\n", "").splitlines():
                program, *arguments = shlex.split(line, comments=True)
                assert program == "gaevo"
                command(*arguments)
    for link, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / (link or page.name)
        assert target.exists()
        headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
