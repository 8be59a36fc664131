"""The resident memory of one run, at ten points along 100,000 generations.

python scripts/long_run_memory.py [problem=xor ...]
"""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

GENERATIONS = 100_000


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        settings = [f"generations={GENERATIONS}", "stop_at=null", "quiet=true", f"hydra.run.dir={folder}"]
        run = subprocess.Popen([sys.executable, "-m", "gaevo", *settings, *sys.argv[1:]])
        process, history, due = psutil.Process(run.pid), Path(folder, "history.csv"), GENERATIONS // 10
        while run.poll() is None:
            with suppress(FileNotFoundError, psutil.NoSuchProcess):
                if (generation := history.read_bytes().count(b"\n") - 1) >= due - 1000:
                    print(f"generation {generation:>7,}: {process.memory_info().rss / 1e6:.1f} MB", flush=True)
                    due += GENERATIONS // 10
            time.sleep(0.1)
    sys.exit(run.returncode)


if __name__ == "__main__":
    main()
