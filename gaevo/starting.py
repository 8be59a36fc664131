"""Starts a run or goes on with one, on every rank. The command line, Python and sweeps all come through here."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from torch import Tensor

from gaevo.build import build
from gaevo.devices import find_device
from gaevo.engine.streams import given_or_drawn
from gaevo.errors import GaevoError, say
from gaevo.ranks import world
from gaevo.runs.callbacks import Callback
from gaevo.runs.conduct import Ending, conduct, follow
from gaevo.runs.folder import CHECKPOINT, locked, require_file, require_vacant
from gaevo.runs.storage import open_checkpoint
from gaevo.settings.check import Settings
from gaevo.settings.stored import for_resuming


def start(settings: Settings, folder: Path, shell: bool, callbacks: Sequence[Callback] = ()) -> Ending:
    ranks = world()
    seed, folder = ranks.leaders((given_or_drawn(settings["seed"]), folder))
    settings = {**settings, "seed": seed}
    search = build(settings, find_device(settings["device"]), ranks)
    if ranks.size > 1 and "model" in settings:  # A module of the user's has other weights in each process.
        search.load_state_dict(
            ranks.leaders({name: x.cpu() if isinstance(x, Tensor) else x for name, x in search.state_dict().items()})
        )
    if ranks.rank:
        return follow(search, folder)
    with locked(folder):
        require_vacant(folder)
        return conduct(search, {**settings, "population": search.algorithm.size}, folder, shell, callbacks)


def go_on(folder: Path, changes: Mapping[str, Any], shell: bool, callbacks: Sequence[Callback] = ()) -> Ending:
    ranks, checkpoint = world(), None
    with ExitStack() as stack:
        if not ranks.rank:
            require_file(folder / CHECKPOINT)
            stack.enter_context(locked(folder))
            checkpoint = open_checkpoint(folder)
        checkpoint = ranks.leaders(checkpoint)
        assert checkpoint is not None
        state, stored, old_device = checkpoint
        settings = for_resuming(stored, changes)
        device = find_device(settings["device"])
        search = build(settings, device, ranks)
        try:
            search.load_state_dict(state)
        except KeyError as error:
            raise GaevoError(f"the checkpoint in {folder} is damaged: it lacks {error}.") from None
        state.clear()
        if ranks.rank:
            return follow(search, folder)
        if device.type != old_device:
            say(f"This run moves from {old_device} to {device.type}, so its random stream is new from here on.")
        return conduct(search, settings, folder, shell, callbacks)
