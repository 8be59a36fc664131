"""Kills a batched sweep with SIGKILL at random moments, and compares its jobs with an unbroken sweep's and lone runs.

    python scripts/kill_sweep.py [--kills 20] [--seeds 8] [problem=adder algorithm=cma ...]

Jobs save after every stretch, one after another, so a kill leaves them at different generations.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from kill_and_resume import kill_repeatedly
from safetensors.numpy import load_file

GAEVO = [sys.executable, "-m", "gaevo"]


def content(run: Path) -> object:
    """All that a run leaves, but for its times."""
    result = json.loads((run / "result.json").read_text()) | {"seconds": None, "compile_seconds": None}
    rows = [row.split(",") for row in (run / "history.csv").read_text().splitlines()]
    tensors = load_file(run / "checkpoint.safetensors") | load_file(run / "champion.safetensors")
    return result, [row[:2] + row[3:] for row in rows], {n: x.tobytes() for n, x in tensors.items() if n != "seconds"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("settings", nargs="*")
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seeds", type=int, default=8)
    options = parser.parse_args()
    settings = ["stop_at=null", "quiet=true", "generations=1500", *options.settings]
    sweep = ["-m", *settings, f"seed=range({options.seeds})"]

    with tempfile.TemporaryDirectory() as root:
        broken, whole, alone = (Path(root, name) for name in ("broken", "whole", "alone"))
        kill_repeatedly(broken, [*sweep, "checkpoint_every=0", f"hydra.sweep.dir={broken}"], options.kills, within=0.6)
        for arguments in (
            ["resume", str(broken)],
            [*sweep, f"hydra.sweep.dir={whole}"],
            [*settings, "seed=1", f"hydra.run.dir={alone}"],
        ):
            subprocess.run([*GAEVO, *arguments], check=True, stdout=subprocess.DEVNULL)
        same = sum(content(job) == content(broken / job.name) for job in whole.glob("*_seed=*"))
        as_alone = content(alone) == content(whole / "1_seed=1")
    print(f"After {options.kills} kills, {same} of {options.seeds} jobs are identical to the unbroken sweep's.")
    print(f"A job is {'identical to' if as_alone else 'NOT'} the same run alone.")
    sys.exit(same < options.seeds or not as_alone)


if __name__ == "__main__":
    main()
