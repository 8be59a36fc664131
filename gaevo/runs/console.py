"""What a person sees: progress while the run goes, and a summary when it ends."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from gaevo.core.constraints import is_infeasible, violation_in
from gaevo.core.errors import is_watched, say
from gaevo.engine.restarts import MOST_IN_A_ROW
from gaevo.engine.search import Search

REASONS = {
    "stop_at": "the champion reached stop_at",
    "generations": "that is the limit on generations",
    "evaluations": "that is the limit on evaluations",
    "env_steps": "that is the limit on env_steps",
    "time_limit": "that is the time limit",
    "patience": "the champion had stopped improving",
    "finished": "more restarts are unlikely to help; set evaluations to go on",
    "callback": "a callback asked for that",
    "no_finite_score": f"{MOST_IN_A_ROW} generations in a row had no finite score",
}


class Progress:
    """An observer: a bar in a terminal or notebook, and elsewhere a line now and then."""

    def __init__(self, search: Search, generations: int | None) -> None:
        live = is_watched()
        layout = "{percentage:3.0f}%|{bar:10}| {n}/{total}" if generations else "generation {n}"
        self.bar = tqdm(
            total=generations,
            initial=search.generation,
            bar_format=layout + " [{elapsed}] {desc}",
            leave=False,
            dynamic_ncols=sys.stderr.isatty(),
            disable=not live,
        )
        self.start = search.seconds
        self.due = self.start + (0.0 if live else 1.0)

    def __call__(self, search: Search) -> None:
        if search.seconds < self.due or not search.generation:
            return
        if self.bar.disable:
            say(f"generation {search.generation:,}, {search.seconds:.0f} s: {_standing(search)}")
            self.due = search.seconds + min(60.0, search.seconds - self.start)
        else:
            self.bar.n = search.generation
            self.bar.set_description_str(_standing(search))
            self.due = search.seconds + 0.2

    def close(self) -> None:
        self.bar.close()


def summary(result: dict[str, Any], folder: Path | None) -> str:
    error = f" ± {result['objective_error']:.2g}" if result["objective_error"] else ""
    calls = f" ({result['calls']:,} calls in all)" if result.get("calls") else ""
    steps = f" and {result['env_steps']:,} steps" if result.get("env_steps") else ""
    columns = (result["design"] or {}).get("columns")
    lines = {
        "champion": f"{result['objective_name']} {_number(result['objective'])}{error}",
        "feasible": {None: "", True: "yes", False: "no"}[result.get("feasible") if result.get("constraints") else None],
        "start": _start(result),
        "metrics": ", ".join(f"{name.replace('_', ' ')} {_number(x)}" for name, x in result["metrics"].items()),
        "sample": _clipped(result["sample"]),
        "columns": _clipped(", ".join(map(str, columns))) if isinstance(columns, list) else "",
        "front": f"{len(result['front']):,} members{', listed in front.csv' if folder else ''}"
        if result["front"]
        else "",
        "wiring": "hidden nodes {hidden}, links {links:,}".format(**result["wiring"]) if result.get("wiring") else "",
        "archive": _archive(result.get("archive"), folder),
        "search": f"{result['evaluations']:,} evaluations{calls}{steps} on {result['device']}, seed {result['seed']}",
        "failures": f"{result['non_finite']:,} scores were not finite" if result["non_finite"] else "",
        "infinite": infinite_score(result.get("infinite_genome")),
        "folder": str(folder or ""),
    }
    ending = f"{result['generations']:,} generations in {result['seconds']:.2f} s"
    rows = [f"  {label:<9} {text}" for label, text in lines.items() if text]
    return "\n".join([f"Stopped after {ending}: {REASONS[result['stop_reason']]}.", *rows])


def not_feasible(result: dict[str, Any]) -> str:
    broken = [f"number {n} by {x:.3g}" for n, x in enumerate(result["constraints"] or []) if x is not None and x > 0]
    how = f" It breaks constraint {_clipped(', '.join(broken))}." if broken else ""
    return f"the champion is not feasible, and is only the nearest to that.{how}"


def infinite_score(genome: list[float] | None) -> str:
    if genome is None:
        return ""
    genes = _clipped(f"[{', '.join(map(_number_exactly, genome[:64]))}]")
    return f"{genes} scored a favourable infinity. That ranks last, since it may be an overflow, but it may be perfect."


def _archive(archive: dict[str, Any] | None, folder: Path | None) -> str:
    if not archive:
        return ""
    filled = f"{archive['members']:,} members fill {archive['coverage']:.1%} of the grid"
    score = f"QD score {_number(archive['qd_score'])} from a baseline of {_number(archive['baseline'])}"
    return f"{filled}, {score}{', listed in archive.csv' if folder and archive['members'] else ''}"


def _start(result: dict[str, Any]) -> str:
    if result.get("start") is None:
        return ""
    return f"{_number(result['start'])} on validation, where the champion has {_number(result['validation'])}"


def _number_exactly(gene: float | None) -> str:
    return (
        "nan" if gene is None else str(np.float32(gene) if float(np.float32(gene)) == gene else gene).removesuffix(".0")
    )


def _standing(search: Search) -> str:
    problem, archive = search.problem, search.archive
    if is_infeasible(cost := min(archive.cost, search.state.record.cost.item())):
        return f"nothing feasible yet, violation {violation_in(torch.tensor(cost, dtype=torch.float64)):.4g}"
    if archive.score is None or is_infeasible(archive.cost):
        return f"best {problem.fitness.name} {problem.fitness.flip(search.state.costs.min().item()):.4g}"
    sample = _clipped(problem.sample(archive.members[0], search.generation))
    progress = ", ".join(f"{name.replace('_', ' ')} {x.item():.4g}" for name, x in search.state.progress.items())
    return f"{problem.objective.name} {archive.score:.4g} | {progress or sample}"


def _number(value: float | None) -> str:
    return "not finite" if value is None else f"{value:,.6g}"


def _clipped(text: str) -> str:
    return text if len(text) <= 120 else f"{text[:117]}..."
