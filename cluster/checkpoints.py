"""The checkpoints of unfinished trials. The driver stores them, so nodes need no shared storage.

Loading one runs code, as any pickle does. So each is signed with a key of the user's, together
with all that its unit's numbers depend on. One that is foreign, stale or damaged is never loaded.
"""

import hmac
import json
import os
import secrets
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

from study.core.errors import RunError
from study.framework.experiment import Unit
from study.runs.hold import Hold
from study.runs.manifest import Manifest
from study.runs.store import accessing

FOLDER = ".checkpoints"
KEY_VARIABLE = "SHALLOWPLAN_CHECKPOINT_KEY"
_SIGNATURE_BYTES = 32


class Checkpoint(NamedTuple):
    """A unit's saved stage, and the hashes of the files that it had opened by then."""

    state: bytes
    opened: dict[str, str]


class Checkpoints:
    """The checkpoints of one run. The settings in `growable` change no unit's numbers."""

    def __init__(self, hold: Hold, manifest: Manifest, growable: set[str]) -> None:
        self._hold = hold
        self._folder = hold.store / FOLDER
        self._subjects: dict[str, str] = {}
        for cell in manifest.by_cell().values():
            # Code counts by its hash, so it may move.
            settings = {k: v for k, v in (cell.config | cell.hashes).items() if k not in growable}
            subject = json.dumps([settings, cell.versions], sort_keys=True)
            self._subjects |= dict.fromkeys(cell.units, subject)

    def save(self, unit: Unit, checkpoint: Checkpoint) -> None:
        self._hold.check_lock()
        body = json.dumps(checkpoint.opened).encode() + b"\n" + checkpoint.state
        with accessing("use", self._folder, RunError):
            self._folder.write(unit.name, self._signature(unit, body) + body)

    def stored(self) -> set[str]:
        """The names of the units that have one."""
        with accessing("use", self._folder, RunError):
            return set(self._folder.entries())

    def load(self, unit: Unit) -> Checkpoint | None:
        with accessing("use", self._folder, RunError):
            data = self._folder.read(unit.name)
        body = data[_SIGNATURE_BYTES:]
        if not hmac.compare_digest(data[:_SIGNATURE_BYTES], self._signature(unit, body)):
            print(
                f"{unit.name} starts anew: its checkpoint has other settings, code or key, "
                "or is damaged.",
                file=sys.stderr,
                flush=True,
            )
            return None
        opened, _, state = body.partition(b"\n")
        return Checkpoint(state, json.loads(opened))

    def discard(self, unit: Unit) -> None:
        with suppress(OSError):  # It may have none, and one that stays does no harm.
            self._folder.delete(unit.name)

    def clear(self) -> None:
        with suppress(OSError):
            self._folder.filesystem.delete_dir(self._folder.root)

    def _signature(self, unit: Unit, body: bytes) -> bytes:
        subject = json.dumps([self._subjects[unit.name], unit.name, len(unit.ids)])
        return hmac.digest(users_key(), subject.encode() + body, "sha256")


@dataclass(frozen=True)
class Watch:
    """Where trials keep checkpoints. `show` takes the size of the work done in unfinished units."""

    checkpoints: Checkpoints
    show: Callable[[float], None]


def users_key() -> bytes:
    return os.environ.get(KEY_VARIABLE, "").encode() or _own_key()


@cache
def _own_key() -> bytes:
    """Without a home to keep it in, the key lasts as long as this process, for its retries."""
    fresh = secrets.token_bytes(_SIGNATURE_BYTES)
    with suppress(OSError, RuntimeError):
        path = Path.home() / ".config" / "shallowplan" / "checkpoint_key"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch(mode=0o600)
            path.write_bytes(fresh)
        return path.read_bytes() or fresh
    return fresh
