"""`gaevo --help`."""

import textwrap

from gaevo.settings.registry import groups, options

OPENING = """\
gaevo trains neural networks and optimises functions by evolution.

Examples
  gaevo problem=adder
  gaevo problem=adder model.hidden=[16] population=128 seed=3 device=cuda
  gaevo problem=adder algorithm/selection=roulette
  gaevo problem=phrase problem.text="To be, or not to be"
  gaevo problem=table problem.path=iris.csv problem.target=species
  gaevo experiment=classic_adder
  gaevo -m problem=adder algorithm=ga,cma seed='range(10)'    a sweep: every combination

Afterwards
  gaevo resume RUN generations=2000    go on with a run, or finish a sweep
  gaevo predict RUN new.csv            a table's champion on new rows, as CSV
  gaevo evaluate RUN labelled.csv      its scores on them
  gaevo export RUN model.onnx          or model.safetensors
  gaevo play RUN                       a game of tic-tac-toe, or a GIF of a controller
  gaevo report RUN_OR_SWEEP...         a ranked table, and a page of curves
  tensorboard --logdir outputs         see the curves
"""
CLOSING = """\
Settings
  population, seed, device, compile, precision
  start                                                      begin from a run folder, or a genome such as [1,2]
  generations, evaluations, env_steps, time_limit, stop_at, patience    the first one reached ends the run
  hydra.run.dir                                              the run folder

Add --cfg job to a command to see all of its settings. --hydra-help lists Hydra's flags."""


def help_text() -> str:
    sections = [OPENING]
    described = ("problem", "algorithm", "experiment")
    for group in described:
        lines = [f"  {name:<19} {line}" for name, line in options(group).items()]
        sections.append("\n".join([f"{group}=", *lines, ""]))
    for group in groups():
        if group not in described:
            names = textwrap.fill(", ".join(options(group)), 100, initial_indent="  ", subsequent_indent="  ")
            sections.append(f"{group}=\n{names}\n")
    return "\n".join([*sections, CLOSING])
