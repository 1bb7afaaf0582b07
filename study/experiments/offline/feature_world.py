"""A simulator with a logging policy: it makes logs of raw columns, and scores by playing."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from study.core.arrays import Bools, Floats, Ints, Rng
from study.core.limits import require_count

Columns = dict[str, Any]
"""Arrays by name, with one entry for each episode."""
Advisor = Callable[[pd.DataFrame], Any]
"""Gives each row an action's label, or a missing value to leave the logger in charge."""
_Choice = Callable[[Columns, Ints, Bools], Ints]
"""From the rows, the logger's actions and which episodes still run, to the actions taken."""

MAX_RAW_ROWS = 1_000_000
"""The kernel rival holds several arrays of 150 numbers a row, which take 1.2 GB each here."""
_HORIZONS = 4
"""A policy is played for so many horizons, after which 2% of the discounted weight is left."""


class FeatureWorld(ABC):
    """All episodes take each step together. Inside a world, an action is its place in `actions`.

    No method may let the state or the action change how many random numbers it draws. Then every
    policy meets the same luck.
    """

    actions: tuple[str, ...]
    discount: float
    max_steps: int
    n_scored = 1000
    """The number of episodes on which a policy is scored."""

    @abstractmethod
    def start(self, n: int, rng: Rng) -> Columns: ...

    @abstractmethod
    def observe(self, state: Columns, rng: Rng) -> Columns: ...

    @abstractmethod
    def step(self, state: Columns, action: Ints, rng: Rng) -> tuple[Columns, Floats, Any]:
        """The next state, the reward, and whether the episode ends."""

    @abstractmethod
    def logger(self, rows: Columns, rng: Rng) -> Ints:
        """It sees only the rows, so the log is not confounded."""

    @abstractmethod
    def expert(self, rows: Columns) -> Ints:
        """A rule that was tuned on the simulator. It is good, but not optimal."""

    @cached_property
    def columns(self) -> list[str]:
        rng = np.random.default_rng(0)
        return list(self.observe(self.start(1, rng), rng))

    @cached_property
    def logged_value(self) -> float:
        return self._value(_keep)

    @cached_property
    def optimal_value(self) -> float:
        """The expert's value stands for the optimum, which is unknown."""
        return self._value(lambda rows, usual, running: self.expert(rows))

    @cached_property
    def random_value(self) -> float:
        rng = np.random.default_rng(1)
        return self._value(lambda rows, usual, running: self.slipping(usual, 1, rng))

    def log(self, n_episodes: int, rng: Rng) -> pd.DataFrame:
        """The table that a user would have, sorted by episode and step."""
        require_count(n_episodes * self.max_steps, MAX_RAW_ROWS, "steps in a log of raw columns")
        parts = []
        for rows, running in self._play(n_episodes, self.max_steps, _keep, rng):
            parts.append(pd.DataFrame(rows)[running])
        return pd.concat(parts).sort_values(["episode", "step"], ignore_index=True)

    def value(self, policy: Advisor, memory: int = 1) -> float:
        """With `memory`, the policy gets that many of each episode's latest rows."""
        recent: deque[pd.DataFrame] = deque(maxlen=memory)
        labels = pd.Index(self.actions, dtype=object)

        def choose(rows: Columns, usual: Ints, running: Bools) -> Ints:
            recent.append(pd.DataFrame(rows | {"action": None}))
            shown = pd.concat([each[running] for each in recent])
            shown = shown.sort_values("episode", kind="stable", ignore_index=True)
            advice = np.asarray(policy(shown if memory > 1 else shown[self.columns]), object)
            advice = advice[len(recent) - 1 :: len(recent)]
            is_given = pd.notna(advice)
            action = usual.copy()
            action[running.nonzero()[0][is_given]] = labels.get_indexer(advice[is_given])
            if (action < 0).any():
                raise ValueError(f"A policy gave an action that is not one of {self.actions}.")
            recent[-1]["action"] = labels[action]
            return action

        return self._value(choose)

    def _value(self, choose: _Choice) -> float:
        n_steps = round(_HORIZONS / (1 - self.discount))
        steps = self._play(self.n_scored, n_steps, choose, np.random.default_rng(0))
        means = [(rows["reward"] * running).mean() for rows, running in steps]
        return float(means @ self.discount ** np.arange(len(means)))

    def _play(
        self, n: int, n_steps: int, choose: _Choice, rng: Rng
    ) -> Iterator[tuple[Columns, Bools]]:
        """Each step's rows, and which of them belong to episodes that have not ended."""
        state = self.start(n, rng)
        running = np.ones(n, bool)
        for step in range(n_steps):
            rows = {"episode": np.arange(n), "step": step, **self.observe(state, rng)}
            action = choose(rows, self.logger(rows, rng), running)
            state, reward, ends = self.step(state, action, rng)
            outcome = {"action": np.take(self.actions, action), "reward": reward}
            yield rows | outcome | {"terminated": ends}, running
            running = running & np.logical_not(ends)
            if not running.any():
                return

    def slipping(self, action: Ints, share: float, rng: Rng) -> Ints:
        """The actions, with a uniform one in that share of them."""
        slips = rng.random(len(action)) < share
        return np.where(slips, rng.integers(len(self.actions), size=len(action)), action)


def _keep(rows: Columns, usual: Ints, running: Bools) -> Ints:
    return usual


def with_gaps(column: Any, share: float, rng: Rng) -> Any:
    is_text = column.dtype.kind == "U"
    gap: Any = None if is_text else np.nan
    return np.where(rng.random(len(column)) < share, gap, column)


def blurred(column: Any, spread: float, rng: Rng) -> Floats:
    """The column times a log-normal error."""
    return column * rng.lognormal(0, spread, len(column))
