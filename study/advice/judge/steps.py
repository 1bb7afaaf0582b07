"""A log laid out for one objective: where each step leads, and how much what follows counts."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from study.advice.logs.tails import closed_classes, without_tails
from study.advice.logs.tally import Tally
from study.core.arrays import Bools, Floats, Ints, Rng
from study.planning.objective import Objective
from study.readers.logs import Log

_MOST_ROWS = 3_000_000
"""Of a longer log, whole units are drawn at random, since each row takes about 400 bytes."""
_ROWS_OF_COPIES = 300_000
_LONGEST_DELAY = 256
"""Without a discount, a step's effects are followed for this many steps."""
_NEGLIGIBLE = 0.02
"""With one, until their weight is below this."""


class Starts(NamedTuple):
    """Where the logged episodes begin, as in `Steps`."""

    row: Ints
    cell: Ints
    unit: Ints


@dataclass(frozen=True, eq=False)
class Steps:
    """The steps whose outcome is known, in order.

    Attributes:
        gamma: The objective's discount, or one near 1 that stands in for it.
        row: Each one's place in the log.
        stage: With a fixed number of steps, how many were taken before it. Else None.
        cell: Numbers the states, or the pairs of a state and a stage.
        next_cell: That of the following step. It counts for nothing where `discount` is 0.
        next_row: The log's row for the following step, or the step's own if there is none.
        before_further: The rows that lead to those observations of a raw log that are no steps.
        goes_on: Whether the following step is the next one here.
        discount: The weight of what follows, which is 0 at an end.
        unit: Numbers the things that are independent of one another.
    """

    note: str
    gamma: float
    row: Ints
    stage: Ints | None
    cell: Ints
    next_cell: Ints
    next_row: Ints
    before_further: Ints
    goes_on: Bools
    reward: Floats
    discount: Floats
    is_start: Bools
    unit: Ints
    starts: Starts

    def __len__(self) -> int:
        return len(self.row)

    @classmethod
    def of(cls, log: Log, objective: Objective, at_own_steps: bool, rng: Rng) -> "Steps":
        """With a fixed number of steps, a row can stand for any stage unless `at_own_steps`."""
        end = log.n_states
        gamma = objective.working_discount
        units = log.independent_units
        share = _MOST_ROWS / len(units)
        is_drawn = (rng.permutation(units[-1] + 1) < share * (units[-1] + 1))[units]
        successor = _usable_successors(log, is_drawn & (log.successor >= 0), objective)
        row = np.arange(len(log.state))
        goes_on = np.append(np.diff(log.episode) == 0, False)
        stage = None
        cell, next_cell = log.state, successor
        is_start = log.step == 0
        if (n_stages := objective.steps) is not None:
            row, stage = _copies(log, n_stages, at_own_steps, rng)
            is_last = stage == n_stages - 1
            successor = np.where(is_last, end, successor[row])
            cell = stage * np.int64(end) + log.state[row]
            next_cell = (stage + 1) * np.int64(end) + successor
            goes_on = goes_on[row] & ~is_last
            is_start = is_start[row] & (stage == 0)
        is_known = successor >= 0
        next_row = log.next_observation[row] if log.is_raw else row + goes_on
        leaves = np.flatnonzero(log.leads_to >= len(log.state))
        goes_on = goes_on & np.roll(is_known, -1) & (successor != end)
        kept = np.flatnonzero(is_known)
        cell, cells = pd.factorize(cell[kept], sort=True)
        next_cell = pd.Index(cells).get_indexer(next_cell[kept])
        is_end = successor[kept] == end
        # A cell that is never left is worth as much as the one before it, or the next stage's
        # commonest.
        stand_in = cell
        if stage is not None:
            commonest = np.full(stage.max() + 2, -1)
            by_rows = np.argsort(np.bincount(cell), kind="stable")
            commonest[cells[by_rows] // end] = by_rows
            stand_in = commonest[stage[kept] + 1]
        next_cell = np.where(next_cell < 0, stand_in, next_cell)
        is_end |= next_cell < 0
        start_row = np.flatnonzero((log.step == 0) & is_drawn)
        start_cell = pd.Index(cells).get_indexer(log.state[start_row])
        if (start_cell < 0).all():
            start_row, start_cell = row[kept[:1]], cell[:1]
        length = 1 if log.duration is None else log.duration[row[kept]]
        return cls(
            note=f"The judge used {share:.0%} of the episodes, drawn at random."
            if share < 1
            else "",
            gamma=gamma,
            row=row[kept].astype(np.int32),
            stage=None if stage is None else stage[kept],
            cell=cell.astype(np.int32),
            next_cell=np.maximum(next_cell, 0).astype(np.int32),
            next_row=next_row[kept].astype(np.int32),
            before_further=leaves[log.leads_to[leaves].argsort()],
            goes_on=goes_on[kept],
            reward=log.reward[row[kept]],
            discount=~is_end * gamma**length,
            is_start=is_start[kept],
            unit=units[row[kept]],
            starts=Starts(
                *(each[start_cell >= 0] for each in (start_row, start_cell, units[start_row]))
            ),
        )

    def rows_before(self) -> Ints:
        """Of each step's unit. A customer's next visit is a new episode, but remembers the last."""
        follows = np.append(False, (np.diff(self.unit) == 0) & (np.diff(self.row) > 0))
        places = np.arange(len(self))
        return places - np.maximum.accumulate(places * ~follows)

    def later(self, values: Floats, is_whole: bool = False) -> Iterator[Floats]:
        """For each step, the discounted sums of the `values` 1, 2 to 3, 4 to 7 ... steps later."""
        sums = values
        weight = self.discount * self.goes_on
        reach = 1
        while weight.max() > (0 if is_whole else _NEGLIGIBLE) and (
            is_whole or reach < _LONGEST_DELAY
        ):
            further = weight * np.roll(sums, -reach)
            yield further
            sums = sums + further
            weight = weight * np.roll(weight, -reach)
            reach *= 2

    def delayed(self, values: Floats, n_delays: int) -> Iterator[Floats]:
        """For each step, the discounted one of the `values` 1, 2, 3 ... steps later."""
        for _ in range(n_delays):
            values = self.discount * self.goes_on * np.roll(values, -1)
            if not values.any():
                return
            yield values


def covers(log: Log, objective: Objective) -> bool:
    """Whether the objective is a number of steps, and most episodes last that long or end."""
    if objective.steps is None:
        return False
    last = np.roll(log.first_rows, -1) - 1
    is_whole = (log.step[last] >= objective.steps - 1) | (log.successor[last] == log.n_states)
    return bool(is_whole.mean() > 0.5)


def _usable_successors(log: Log, is_known: Bools, objective: Objective) -> Ints:
    """-1 where the log breaks off. For a total, a loop that pays nothing is an end."""
    end = log.n_states
    keys, counts = np.unique(
        log.state[is_known] * np.int64(end + 1) + log.successor[is_known], return_counts=True
    )
    nothing = np.zeros(len(keys))
    moves = without_tails(
        Tally(*np.divmod(keys, end + 1), counts * 1.0, nothing, nothing, np.zeros((end, 1)))
    )
    is_usable = np.append(moves.samples[:, 0] > 0, True)
    is_kept = is_known & is_usable[log.successor] & is_usable[log.state]
    successor = np.where(
        is_kept if 2 * is_kept.sum() > is_known.sum() else is_known, log.successor, -1
    )
    if objective.kind == "total":
        is_closed = closed_classes(moves) >= 0
        successor = np.where(is_closed[successor] & (successor >= 0), end, successor)
    return successor


def _copies(log: Log, n_stages: int, at_own_steps: bool, rng: Rng) -> tuple[Ints, Ints]:
    """Rows and their stages. Each further copy of the log starts its episodes at other stages."""
    rows = np.arange(len(log.state))
    if at_own_steps:
        rows = rows[log.step < n_stages]
        return rows, log.step[rows]
    n_copies = int(np.clip(_ROWS_OF_COPIES // len(rows), 1, n_stages))
    offsets = np.linspace(0, n_stages, n_copies, endpoint=False).astype(int)
    stages = log.step + offsets[:, None]
    if log.step.max() < offsets[1:].min(initial=n_stages) - 1:  # No episode reaches the next copy.
        stages += rng.integers(n_stages, size=log.episode[-1] + 1)[log.episode]
    return np.tile(rows, n_copies), stages.ravel() % n_stages
