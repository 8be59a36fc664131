"""Kills a run with SIGKILL at random moments, resumes it each time, and compares its end with an unbroken run's.

    python scripts/kill_and_resume.py [--kills 50] [problem=xor ...]

The run saves after every generation, so that many of the kills land in the middle of a save.
"""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

import gaevo


def last_save(folder: Path) -> int:
    paths = [*folder.glob("checkpoint.safetensors"), *folder.glob("[0-9]*/checkpoint.safetensors")]
    return max((path.stat().st_mtime_ns for path in paths), default=0)


def kill_repeatedly(folder: Path, arguments: list[str], kills: int, within: float) -> int:
    """Kill a run or a sweep `within` that many seconds of a save. Gives how many of the kills interrupted one."""
    moments, during_save = random.Random(0), 0
    for _ in range(kills):
        before, process = last_save(folder), subprocess.Popen([sys.executable, "-m", "gaevo", *arguments])
        while last_save(folder) == before:
            if process.poll() is not None:
                sys.exit("It has ended, or did not go on.")
            time.sleep(0.001)
        time.sleep(moments.uniform(0, within))
        process.kill()
        process.wait()
        during_save += any(folder.rglob(".*.draft"))
        arguments = ["resume", str(folder)]
    return during_save


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("settings", nargs="*")
    parser.add_argument("--kills", type=int, default=50)
    options = parser.parse_args()
    settings = ["seed=0", "stop_at=null", "quiet=true", *options.settings]

    with tempfile.TemporaryDirectory() as root:
        broken, whole = Path(root, "broken"), Path(root, "whole")
        arguments = [*settings, "generations=null", "checkpoint_every=0", f"hydra.run.dir={broken}"]
        during_save = kill_repeatedly(broken, arguments, options.kills, within=0.1)
        end = gaevo.resume(broken, generations=1).generations + 25
        ours = gaevo.resume(broken, generations=end)
        command = [sys.executable, "-m", "gaevo", *settings, f"generations={end}", f"hydra.run.dir={whole}"]
        subprocess.run(command, check=True)
        theirs = gaevo.resume(whole)
    same = torch.equal(ours.population, theirs.population) and torch.equal(ours.genome, theirs.genome)
    columns = [name for name in ours.history if name != "seconds"]
    same &= all(np.array_equal(ours.history[name], theirs.history[name], equal_nan=True) for name in columns)
    print(f"{options.kills} kills, {during_save} during a save, {end} generations: ", end="")
    print("population, champion and history are identical." if same else "THE RUNS DIFFER.")
    sys.exit(not same)


if __name__ == "__main__":
    main()
