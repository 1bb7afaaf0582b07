"""How many units share a task. A task costs the driver as much as several units' files do."""

from collections.abc import Sequence
from typing import NamedTuple

from study.framework.experiment import Unit

_MOST_UNITS = 16
_MOST_SECONDS = 1
"""What an interrupt may lose in each task, beyond one unit."""
_MOST_BYTES = 2**24
"""Of a task's results, which wait in the object store until the driver has written them."""
_TASKS_LEFT = 4
"""For each place in the window. Tasks shrink towards the end, so that workers end together."""


class _Cost(NamedTuple):
    seconds: float
    n_bytes: float


class Batching:
    """Units go alone until one of their kind has shown what it costs."""

    def __init__(self, units: Sequence[Unit]) -> None:
        self._units = units
        self._latest: dict[str, _Cost] = {}

    def observe(self, positions: range, seconds: float, n_bytes: int) -> None:
        """What the task of these units took, and sent to the driver."""
        count = len(positions)
        self._latest[self._units[positions.start].kind] = _Cost(seconds / count, n_bytes / count)

    def next_task(self, waiting: range, window: int) -> range:
        """The first few of the `waiting` positions."""
        kind = self._units[waiting.start].kind
        if kind not in self._latest:
            return waiting[:1]
        cost = self._latest[kind]
        share = max(cost.seconds / _MOST_SECONDS, cost.n_bytes / _MOST_BYTES, 1 / _MOST_UNITS)
        count = max(1, min(int(1 / share), len(waiting) // (_TASKS_LEFT * window)))
        others = (i for i in range(count) if self._units[waiting[i]].kind != kind)
        return waiting[: next(others, count)]
