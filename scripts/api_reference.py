"""Writes docs/api.md from the docstrings. A test checks that the page is up to date.

python scripts/api_reference.py
"""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import gaevo
from gaevo.runs.callbacks import Snapshot
from gaevo.runs.elites import Elites
from gaevo.sklearn import EvolvedClassifier, EvolvedRegressor
from gaevo.sweeps.table import Sweep

PAGE = Path(__file__).parents[1] / "docs/api.md"
OPENING = """# The Python API

`python scripts/api_reference.py` makes this page from the docstrings. In a shape, `P` is the population. A `run_dir`
is a run's folder or its `Result`, and a keyword whose value is `default` is left to the problem."""
SECTIONS: dict[str, list[Any]] = {
    "Running": [gaevo.evolve, gaevo.resume, gaevo.Result, Elites, Snapshot, gaevo.AskTell, gaevo.GaevoError],
    "Fitness functions": [gaevo.maximise, gaevo.minimise, gaevo.Evaluation],
    "Using a champion": [gaevo.load, gaevo.predict, gaevo.evaluate, gaevo.export, gaevo.GraphLayer],
    "Comparing": [gaevo.sweep, Sweep, gaevo.report],
    "scikit-learn": [EvolvedClassifier, EvolvedRegressor],
    "Extending": [
        gaevo.Environment,
        gaevo.Algorithm,
        gaevo.Problem,
        gaevo.Measure,
        gaevo.Report,
        gaevo.Draws,
        gaevo.space_of_genes,
    ],
}
# Of these classes, the other members are for gaevo's own use, or are scikit-learn's.
PUBLIC = {
    "Algorithm": "init ask tell candidates statistics progress review",
    "Draws": "uniform normal integers permutation",
    "Evaluation": "score constraints metrics descriptors",
    "EvolvedClassifier": "",
    "EvolvedRegressor": "",
    "GraphLayer": "matrix step",
    "Measure": "",
    "Problem": "space fitness model noisy objective draw_cases score validate test",
    "Report": "",
    "Sweep": "rows runs failures notes",
}
MADE_BY_GAEVO = ("Result", "Elites", "Snapshot", "Sweep", "GraphLayer", "Draws", "GaevoError", "Environment", "Problem")


def signature(name: str, function: Any) -> str:
    """Without annotations, which would bury the names."""
    parameters = [x.replace(annotation=x.empty) for x in inspect.signature(function).parameters.values()]
    return f"{name}{inspect.Signature([x for x in parameters if x.name != 'self'])}"


def members(kind: type) -> Iterator[tuple[str, str]]:
    """Each one's name or signature, and its docstring. An attribute's is the string below it."""
    (definition,) = ast.parse(inspect.getsource(kind)).body
    for node, below in pairwise([*definition.body, None]):
        if isinstance(node, ast.FunctionDef):
            name, text = node.name, ast.get_docstring(node) or ""
        elif isinstance(node, ast.AnnAssign | ast.Assign):
            name = ast.unparse(node.target if isinstance(node, ast.AnnAssign) else node.targets[0])
            text = below.value.value if isinstance(below, ast.Expr) else ""
        else:
            continue
        if not name.startswith("_") and name in PUBLIC.get(kind.__name__, name).split():
            is_method = inspect.isfunction(member := vars(kind).get(name))
            yield signature(name, member) if is_method else name, " ".join(text.split())


def entry(thing: Any) -> Iterator[str]:
    name, text = thing.__name__, inspect.getdoc(thing) or ""
    yield f"### {name}"
    if name not in MADE_BY_GAEVO:
        home = "gaevo" if name in gaevo.__all__ else thing.__module__
        lines = textwrap.fill(signature(f"{home}.{name}", thing), 110, subsequent_indent="    ")
        yield f"```text\n{lines}\n```"
    text, _, arguments = text.partition("\n\nArgs:\n")
    yield text
    rows = re.findall(r"^ +(\w+): (.*)", arguments, re.MULTILINE) if inspect.isfunction(thing) else [*members(thing)]
    if rows:
        yield "\n".join(["| name | meaning |", "|---|---|", *(f"| `{name}` | {meaning} |" for name, meaning in rows)])


def page() -> str:
    parts = [OPENING]
    for title, things in SECTIONS.items():
        parts += [f"## {title}", *(part for thing in things for part in entry(thing))]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
