"""The run folder: its files, its lock, and writing that cannot leave half a file."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from gaevo.core.errors import GaevoError

ARCHIVE = "archive.safetensors"
ARCHIVE_TABLE = "archive.csv"
CHECKPOINT = "checkpoint.safetensors"
CHAMPION = "champion.safetensors"
CONFIG = "config.yaml"
FRONT = "front.safetensors"
FRONT_TABLE = "front.csv"
HISTORY = "history.csv"
JOB = "job.json"  # Only in a sweep.
PICTURES = "pictures.json"
RESULT = "result.json"
ROWS = "rows.safetensors"
START = "start.safetensors"


class WriteError(GaevoError):
    """The disk is full, or the folder cannot be written."""


class BusyError(GaevoError):
    """Another process has the folder."""


def is_locked(folder: Path) -> bool:
    try:
        with locked(folder):
            return False
    except BusyError:
        return True


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other processes out. The system lets go of the lock when this one dies, however it dies."""
    lock = FileLock(folder / ".lock", timeout=0)
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise BusyError(f"another process is working on the run in {folder}. Let it end first.") from None
    try:
        yield
    finally:
        lock.release()


def require_file(path: Path) -> None:
    if not path.is_file():
        raise GaevoError(f"{path.parent} is not a run folder: it has no {path.name}.")


def require_vacant(folder: Path) -> None:
    if (folder / CHECKPOINT).exists():
        raise GaevoError(f"{folder} already holds a run. Resume that one, or choose another folder.")
    for name in (CHAMPION, CONFIG, FRONT, FRONT_TABLE, HISTORY, PICTURES, RESULT):
        if (folder / name).exists():
            raise GaevoError(f"a run would write over {folder / name}. Choose another folder.")


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise WriteError(f"cannot write {path}: {error.strerror or error}.") from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a draft to write. Even after a power cut, `path` holds either its old content or all of the new."""
    # In a folder of its own, so that whatever a killed writer left behind goes with the next one's.
    draft = path.with_name(f".{path.name}.draft") / path.name
    with writing(path):
        shutil.rmtree(draft.parent, ignore_errors=True)
        try:
            draft.parent.mkdir()
            draft.touch()
            mode = draft.stat().st_mode  # A writer may put a private file in its place.
            yield draft
            draft.chmod(mode)
            with draft.open("ab") as file:
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            shutil.rmtree(draft.parent, ignore_errors=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, "utf-8")
