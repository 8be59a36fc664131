"""TensorBoard's file of events.

`SummaryWriter` would hide a full disk in another thread, and its checksum, in plain Python, costs more than a
small generation does.
"""

import os
import struct
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import google_crc32c
from tensorboard.compat.proto.event_pb2 import Event, SessionLog

from gaevo.runs.folder import writing

PREFIX = "events.out.tfevents"
VERSION = "brain.Event:2"


class Events:
    """A new file in the `folder`, which makes TensorBoard forget whatever was logged after that `generation`."""

    def __init__(self, folder: Path, generation: int) -> None:
        # TensorBoard reads the files in the order of their names.
        earlier = [path.name.split(".")[3] for path in folder.glob(f"{PREFIX}.*.gaevo")]
        stamp = max([int(time.time()), *(int(stamp) + 1 for stamp in earlier if stamp.isdigit())])
        self.path, self.is_first = folder / f"{PREFIX}.{stamp}.gaevo", not earlier
        self.pending: list[bytes] = []
        self.described: set[str] = set()
        self.add(0, file_version=VERSION)
        self.add(generation + 1, session_log=SessionLog(status=SessionLog.START))
        self.write()

    def add(self, step: int, **content: Any) -> None:
        self.pending.append(_record(Event(wall_time=time.time(), step=step, **content)))

    def add_scalars(
        self, step: int, scalars: Mapping[str, float], descriptions: Mapping[str, str] = {}, seconds_ago: float = 0
    ) -> None:
        event = Event(wall_time=time.time() - seconds_ago, step=step)
        for tag, scalar in scalars.items():
            value = event.summary.value.add(tag=tag, simple_value=scalar)
            if tag in descriptions and tag not in self.described:
                value.metadata.plugin_data.plugin_name = "scalars"
                value.metadata.summary_description = descriptions[tag]
                self.described.add(tag)
        self.pending.append(_record(event))

    def add_before_all(self, **content: Any) -> None:
        """Add something of which TensorBoard keeps the first that it reads. So it goes before any earlier file too."""
        self.add(0, **content)
        if not self.is_first:
            first = self.path.with_name(f"{PREFIX}.0.gaevo")
            with writing(first):
                first.unlink(missing_ok=True)  # A TensorBoard that has it open would read on from the middle.
                first.write_bytes(_record(Event(wall_time=time.time(), file_version=VERSION)) + self.pending[-1])

    def write(self) -> None:
        records, self.pending = self.pending, []
        with writing(self.path), self.path.open("ab") as file:
            file.write(b"".join(records))

    def save(self) -> None:
        self.write()
        with writing(self.path), self.path.open("ab") as file:
            os.fsync(file.fileno())


def _record(event: Event) -> bytes:
    """In the format of a TFRecord."""
    content = event.SerializeToString()
    length = struct.pack("<Q", len(content))
    return length + _checksum(length) + content + _checksum(content)


def _checksum(content: bytes) -> bytes:
    crc = google_crc32c.value(content)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)
