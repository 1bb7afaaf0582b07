"""Whether a job may continue a run: its finished units must be what it would measure today."""

import random
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from cluster.dispatch import Dispatch
from cluster.job import Job, Measurement
from study.core.errors import RunError
from study.framework.experiment import Unit
from study.runs.changes import RunChanges
from study.runs.compare import Difference, difference
from study.runs.hold import Hold
from study.runs.manifest import Manifest
from study.runs.parts import RunProgress, decode, is_same_machine, part_name, read_part, scan

_SPARE_SECONDS = 15
"""No optional round starts later than this, which is about twice what Ray takes to start."""
_SPARE_ROUNDS = (8, 16, 32)
"""Further units to check. A change to 5% of units is found 95% of the time: 0.95^59 < 0.05."""
_Decoded = dict[str, pa.Table]


@dataclass(frozen=True)
class Resumption:
    """A job beside what its folder holds.

    Attributes:
        manifest: What the run's manifest becomes.
        progress: How much of the job is stored.
        doubted: The finished units, if some must be measured again before they count.
        changes: What is known to have changed since they were measured.
    """

    job: Job
    hold: Hold
    manifest: Manifest
    progress: RunProgress
    doubted: Sequence[Unit] = ()
    changes: RunChanges | None = None

    @property
    def has_work(self) -> bool:
        return bool(self.doubted) or not self.progress.complete


def assess(job: Job, hold: Hold) -> Resumption:
    """Refuse what can be refused without Ray."""
    old = hold.stored
    if old is None:
        wanted = job.manifest()
        return Resumption(job, hold, wanted, scan(job.store, wanted))
    job = job.labelled_as(old)
    wanted = job.manifest()
    stored = scan(job.store, old)
    other_release = old.release_conflicts(wanted)
    # A finished run stands as it is, even if later releases have gained settings.
    given = {key for cell in job.grid.cells for key in cell.config.model_fields_set}
    gained = wanted.config.keys() - old.config.keys() - given
    shared = {key: value for key, value in wanted.config.items() if key not in gained}
    is_repeat = (old.config, old.hashes, old.units) == (shared, wanted.hashes, wanted.units)
    if (other_release or gained) and is_repeat and stored.complete:
        return Resumption(job, hold, old, stored)
    if other_release:
        raise hold.refusal(other_release)
    code = [*job.code_settings(), "study"]
    if conflicts := old.conflicts(wanted, job.experiment.grows, code):
        raise hold.refusal(conflicts)
    # A unit may grow only if today's code still plans it at its old size with the old settings.
    earlier = job.units_before(old)
    sizes = {unit.name: len(unit.ids) for unit in earlier}
    if sizes != old.units or old.units.keys() - wanted.units.keys():
        raise hold.refusal(["its units of work are no longer planned"])
    progress = stored.within(wanted)
    changes = RunChanges.between(stored, wanted)
    if progress.complete and not changes.inputs:
        return Resumption(job, hold, old, progress)
    # A user's code may read inputs that no hash covers, so its units are always checked. Trials
    # are not: they are slow, and training magnifies the rounding by which processors differ.
    is_opaque = job.has_users_code and job.experiment.trial_resources is None
    is_in_doubt = changes.inputs or changes.software or changes.witnesses or is_opaque
    finished = set(stored.finished) if is_in_doubt else set()
    doubted = [unit for unit in earlier if unit.name in finished]
    return Resumption(job, hold, replace(wanted, files=changes.files), progress, doubted, changes)


class _Mismatch(RunError):
    """Stops the check of the other units. It is a `RunError` so that Tune passes it on."""

    def __init__(self, unit: Unit, stored: _Decoded, fresh: _Decoded, found: Difference) -> None:
        is_moved = not all(is_same_machine(stored[name], fresh[name]) for name in fresh)
        super().__init__(found.what + (", on what may be another processor" if is_moved else ""))
        self.unit = unit
        self.fresh = fresh


class Verification:
    """Measures doubted units again, and refuses the job at the first that differs.

    A known change may touch any one unit, so all are then measured. That costs no more than the
    new run which a refusal would ask for. Otherwise a sample is measured.
    """

    def __init__(self, resumption: Resumption, dispatch: Dispatch) -> None:
        assert resumption.changes is not None
        self._job = resumption.job
        self._hold = resumption.hold
        self._dispatch = dispatch
        self._changes = resumption.changes
        self._causes = [*resumption.changes.inputs, *resumption.changes.software]
        self._doubted = resumption.doubted
        self._agreed: set[str] = set()
        self._volatile = set(self._job.experiment.volatile)

    def run(self) -> None:
        if not self._causes:
            self._check_a_sample()
        if self._causes:  # Workers may have found one in the sample.
            self._say(f"{'; '.join(self._causes)}. Measuring every finished unit again.")
            self._agreed.clear()
            self._volatile = set(self._job.experiment.volatile)
            self._check(self._doubted)
        self._say(
            f"{len(self._agreed):,} of {len(self._doubted):,} finished units were measured again, "
            "and agree."
        )

    def _check_a_sample(self) -> None:
        deadline = time.monotonic() + _SPARE_SECONDS
        self._check(_representatives(self._doubted, self._changes.witnesses))
        for size in _SPARE_ROUNDS if self._job.experiment.trial_resources is None else ():
            if self._causes or time.monotonic() > deadline:
                return
            left = self._unchecked(self._doubted)
            self._check(random.Random(0).sample(left, min(size, len(left))))

    def _unchecked(self, units: Sequence[Unit]) -> list[Unit]:
        return [unit for unit in units if unit.name not in self._agreed]

    def _check(self, units: Sequence[Unit]) -> None:
        while left := self._unchecked(units):
            try:
                self._dispatch.measure(left, self._compare)
            except _Mismatch as mismatch:
                self._excuse_or_refuse(mismatch)

    def _compare(self, unit: Unit, measurement: Measurement) -> None:
        parts, opened = measurement
        self._causes += [c for c in self._changes.seen_in(opened) if c not in self._causes]
        stored = {name: read_part(self._job.store, part_name(name, unit.name)) for name in parts}
        fresh = _decode(parts)
        if found := self._difference(stored, fresh):
            raise _Mismatch(unit, stored, fresh, found)
        self._agreed.add(unit.name)

    def _difference(self, old: _Decoded, new: _Decoded) -> Difference | None:
        return difference(old, new, self._volatile, strict=bool(self._causes))

    def _excuse_or_refuse(self, mismatch: _Mismatch) -> None:
        """Measure the unit once more, to find columns that differ every time, such as times.

        Those are then ignored, unless something is known to have changed.
        """
        again: _Decoded = {}
        self._dispatch.measure([mismatch.unit], lambda _, new: again.update(_decode(new.parts)))
        noise = self._difference(mismatch.fresh, again)
        name = mismatch.unit.name
        if noise is None:
            causes = self._causes or ["something that your code reads has changed"]
            reasons = [*causes, f"unit {name} now gives other numbers: {mismatch}"]
            raise self._hold.refusal(reasons, "Undo the change, or choose another --out.")
        if self._causes or not noise.columns:
            reason = f"unit {name} cannot be checked, since it differs each time: {noise.what}"
            advice = "Take all randomness from the rng that you are given, or from study.stream."
            if noise.columns and self._job.source.digest:
                advice += f" For times and the like, give the Experiment volatile={noise.columns}."
            raise self._hold.refusal([*self._causes, reason], advice)
        self._say(f"not checking {', '.join(noise.columns)}, which every measurement changes.")
        self._volatile.update(noise.columns)

    def _say(self, text: str) -> None:
        print(f"{self._job.experiment.name}: {text}", file=sys.stderr, flush=True)


def _representatives(units: Sequence[Unit], witnesses: set[str]) -> list[Unit]:
    """The middle unit of each kind, and both ends of the plan, where a grid has its extremes."""
    kinds: dict[str, list[str]] = {}
    for unit in units:
        kinds.setdefault(unit.kind, []).append(unit.name)
    chosen = {names[len(names) // 2] for names in kinds.values()}
    chosen |= {units[0].name, units[-1].name, *witnesses}
    return [unit for unit in units if unit.name in chosen]


def _decode(parts: Mapping[str, Any]) -> _Decoded:
    return {name: decode(pa.BufferReader(data)) for name, data in parts.items()}
