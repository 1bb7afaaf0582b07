"""A raw log's transitions, in numbers."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from study.core.arrays import Bools, Floats, Ints, Rng
from study.policies.encoding import Column, Labels, with_history
from study.policies.rows import UserRows
from study.readers.logs import UNKNOWN, Log


@dataclass(frozen=True, eq=False)
class Sample:
    """Steps whose outcome is known. All but the first three have an element for each.

    Attributes:
        inputs: `[input, observation]`, the encoded columns of the whole log.
        n_labels: For each input, the number of its labels, or 0 if it holds numbers.
        row, next_row: The observations before and after the step.
        goes_on: What follows counts this much, beside the discount. It is 0 at an end.
        propensity: The logged probability of the action, or NaN.
    """

    inputs: Floats
    n_labels: Ints
    n_actions: int
    row: Ints
    next_row: Ints
    action: Ints
    reward: Floats
    goes_on: Floats
    propensity: Floats

    @classmethod
    def of(cls, log: Log, columns: list[Column], memory: int, gamma: float) -> "Sample":
        """`gamma` discounts the time by which a step outlasts the shortest."""
        table = UserRows(log.observations)
        now = [each.encoded(each.values(table)).astype(np.float32) for each in columns]
        n_labels = [len(each.labels) if isinstance(each, Labels) else 0 for each in columns]
        previous = np.full(len(table), -1)
        previous[log.next_observation[log.successor == 0]] = np.flatnonzero(log.successor == 0)
        action = np.pad(log.action, (0, len(table) - len(log.action)))
        row = np.flatnonzero(log.successor != UNKNOWN)
        longer = 0 if log.duration is None else (log.duration - log.duration.min())[row]
        return cls(
            inputs=np.array(with_history(now, action, previous, memory)),
            n_labels=np.array(n_labels + [*n_labels, log.n_actions] * (memory - 1)),
            n_actions=log.n_actions,
            row=row,
            next_row=log.next_observation[row],
            action=log.action[row],
            reward=log.reward[row],
            goes_on=(log.successor[row] == 0) * gamma**longer,
            propensity=np.full(len(row), np.nan) if log.propensity is None else log.propensity[row],
        )

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, steps: Ints | Bools | slice) -> "Sample":
        names = "row", "next_row", "action", "reward", "goes_on", "propensity"
        return replace(self, **{name: getattr(self, name)[steps] for name in names})

    def some(self, most: int, rng: Rng) -> "Sample":
        """Runs of a few steps, so that most next rows are among the rows too."""
        if len(self) <= most:
            return self
        run = np.arange(len(self)) // 8
        return self[(rng.permutation(run[-1] + 1) < most // 8)[run]]

    @cached_property
    def now(self) -> Floats:
        return self.inputs[:, self.row]

    @cached_property
    def following(self) -> Floats:
        return self.inputs[:, self.next_row]

    @property
    def ends(self) -> Bools:
        return self.goes_on == 0
