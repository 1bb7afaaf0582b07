"""A log's rows as numbers, before they are linked into episodes."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from study.core.arrays import Bools, Floats, Ints
from study.readers.sheets.labels import MISSING

Where = Callable[[Ints], Floats]
"""From positions in the sheet to coordinates, which show how far apart raw states are."""


@dataclass(frozen=True)
class CodedRows:
    """What a source says in each row, in time order.

    Attributes:
        position: The row's place in the sheet.
        action_position, reward_position: The places that its action and its reward came from.
        action: `MISSING` in a row that is no step. It still shows where the row before it led.
        reward: NaN where the cell is empty.
        successor: None if there is no such column.
        is_last: The rows of its episode stop here, whether or not a column marks that.
        is_closing: A last row that only says where the row before it led.
        stride: The steps from it to the next row. More than 1 is a gap.
        unit: The user's episode id, if there is one.
        is_raw: The states are raw columns, and their numbers only say which are equal.
    """

    position: Ints
    action_position: Ints
    reward_position: Ints
    state: Ints
    action: Ints
    reward: Floats
    successor: Ints | None
    terminated: Bools
    timed_out: Bools
    is_last: Bools
    is_closing: Bools
    stride: Ints
    unit: Ints | None
    time: Floats | None
    is_raw: bool

    def taken(self, rows: Bools) -> "CodedRows":
        columns = {name: each[rows] for name, each in vars(self).items() if np.ndim(each)}
        return replace(self, **columns)

    @property
    def is_step(self) -> Bools:
        return self.action != MISSING

    @property
    def is_first(self) -> Bools:
        return np.roll(self.is_last, 1)

    @property
    def pair(self) -> Ints:
        """A number for each state and action. Rows with no action have numbers of their own."""
        return self.state * (self.action.max() + 2) + self.action + 1

    @property
    def stratum(self) -> Ints:
        """Rows that should pay alike. Raw states hardly repeat, so there only the action counts."""
        return self.action + 1 if self.is_raw else self.pair

    def on_last_step(self, flags: Bools) -> Bools:
        """The flags of last rows, with that of a closing row moved to the step before it."""
        return self.is_step & (flags | np.roll(flags & self.is_closing, -1))
