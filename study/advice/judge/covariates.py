"""What a log knows of each step beside its state, and which of it predicts something."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from study.core.arrays import Bools, Floats, Ints, group_sums
from study.readers.logs import Log

STEP = "the step"
PREVIOUS_ACTION = "the previous action"
PAST = PREVIOUS_ACTION, "the previous reward", "the previous state"
_BINS = 16
_KNOTS = 9
MOST_LEVELS = 200
"""The rarer labels of a column with more count as one."""
_ROWS_OF_LEVEL = 10
"""So do labels with fewer rows, such as those of an id. They would predict anything perfectly."""
_QUANTILE_ROWS = 100_000


@dataclass(frozen=True, eq=False)
class Covariate:
    """One value for each step.

    Attributes:
        values: Numbers, with NaN where one is missing, or else the codes of labels.
        may_follow_action: The log does not say whether it was known before the action.
        is_clock: It only ever grows.
        is_state: It is part of a raw log's state.
        further: Its values in those observations of a raw log that are no steps.
    """

    name: str
    values: Floats | Ints
    may_follow_action: bool = False
    is_clock: bool = False
    is_state: bool = False
    further: Floats | Ints | None = None

    @property
    def is_number(self) -> bool:
        return self.values.dtype.kind == "f"

    @cached_property
    def bins(self) -> Ints:
        """A code for each label, or for each of some ranges with about equally many rows."""
        return self._binned(_BINS) if self.is_number else self.values.astype(np.int16)

    @cached_property
    def coarse_bins(self) -> Ints:
        return self._binned(4) if self.is_number else self.bins

    def basis(self, before_further: Ints) -> tuple[Ints, Floats]:
        """A column for each row, and the share of the row that goes to the next column instead.

        Sums of the columns are any function of a label, or any broken line in a number. Without
        `further` values, those of the steps `before_further` stand in.
        """
        further = self.values[before_further] if self.further is None else self.further
        values = np.append(self.values, further)
        if not self.is_number:
            return values.astype(np.int16), np.zeros(1)
        knots = self._quantiles(_KNOTS - 1)
        place = np.interp(values.astype(float), knots, np.arange(len(knots)))
        place[np.isnan(values)] = len(knots)
        return place.astype(int), place % 1

    def _quantiles(self, n_ranges: int) -> Floats:
        some = self.values[:: 1 + len(self.values) // _QUANTILE_ROWS]
        known = some[~np.isnan(some)]
        distinct = np.unique(known)
        if len(distinct) <= 2 * n_ranges:
            return distinct.astype(float) if len(distinct) else np.zeros(1)
        return np.unique(np.quantile(known, np.linspace(0, 1, n_ranges + 1), method="nearest"))

    def _binned(self, n_bins: int) -> Ints:
        edges = self._quantiles(n_bins)
        is_crowded = len(edges) <= n_bins + 1 and (self.values == edges[-1]).mean() < 1 / _BINS**2
        edges = edges[1 : -1 if is_crowded else None]
        codes = np.where(np.isnan(self.values), len(edges) + 1, np.digitize(self.values, edges))
        return codes.astype(np.int16)


@dataclass(frozen=True)
class RawState:
    """The state of a log of raw columns.

    Attributes:
        columns: All that it holds.
        adjusted: What values are always a function of: some columns, and fitted values.
        chances: `[action, row]`, a regression's estimate of the behaviour policy.
    """

    columns: list[Covariate]
    adjusted: list[Covariate]
    chances: Floats


def has_past(log: Log, lag: int = 1) -> Bools:
    """For each row, whether its unit has one so many rows earlier."""
    return (log.unit == np.roll(log.unit, lag)) & (np.arange(len(log.unit)) >= lag)


def is_by_unit(log: Log) -> bool:
    """Whether each unit keeps one action throughout, as in a trial of whole customers."""
    return not ((np.diff(log.unit) == 0) & (np.diff(log.action) != 0)).any()


def covariates_of(log: Log, is_cause_unknown: bool) -> Iterator[Covariate]:
    """The step, the time and the numbers behind bins. Unless the log says what caused the actions,
    also the step before, and the unused columns."""
    found = [Covariate(STEP, log.step.astype(float), is_clock=True)]
    follows = has_past(log)
    before, now = np.roll(log.action, 1)[follows], log.action[follows]
    rota = np.zeros(log.n_actions, int)
    rota[before] = now
    # If each action follows from the last, the step before is only an effect of that rota.
    if is_cause_unknown and (rota[before] != now).any():
        reward = np.where(follows, np.roll(log.reward, 1), np.nan)
        action, state = (
            _common(np.where(follows, np.roll(each, 1), -1)) for each in (log.action, log.state)
        )
        found += map(Covariate, PAST, (action, reward, state))
    if log.time is not None:
        found += _of_time(", ".join(log.timeline.step), log.time, log.is_dated, False)
    for name in (*log.state_columns, *(log.unused_columns if is_cause_unknown else ())):
        is_unused = name not in log.state_columns
        if is_unused or name in log.edges:
            label = name if is_unused else f"the unbinned {name}"
            found += _of_column(label, log.column(name), is_unused)
    seen: list[Ints] = []
    for covariate in found:
        bins = covariate.bins
        if np.ptp(bins) and not any(np.array_equal(bins, other) for other in seen):
            seen.append(bins)
            yield covariate


def _of_time(name: str, seconds: Floats, is_dated: bool, is_unused: bool) -> list[Covariate]:
    """Dates also repeat by the day and by the week."""
    found = [Covariate(name, seconds, is_unused, is_clock=True)]
    if is_dated:
        hours = np.nan_to_num(seconds) // 3600
        found.append(Covariate(f"the hour of {name}", (hours % 24).astype(np.int16), is_unused))
        found.append(
            Covariate(f"the weekday of {name}", (hours // 24 % 7).astype(np.int16), is_unused)
        )
    return found


def _of_column(name: str, column: pd.Series, is_unused: bool) -> list[Covariate]:
    if column.dtype.kind == "M":
        seconds = (column - column.min().normalize()).dt.total_seconds().to_numpy()
        return _of_time(name, seconds, True, is_unused)
    found = []
    if column.dtype.kind in "iuf":
        numbers = column.to_numpy(float, na_value=np.nan)
        numbers = np.where(np.isinf(numbers), np.nan, numbers)
        found.append(Covariate(name, numbers, is_unused))
        if not is_unused or (numbers % 1 > 0).any():
            return found
    # Whole numbers may be the ids of sites or clerks, which have no order.
    codes, _ = pd.factorize(column.astype(str) if column.dtype == object else column)
    labels = _common(codes)
    if found and labels.max() <= 2 * _BINS:  # Each has a bin of its own already.
        return found
    return [*found, Covariate(name, labels, is_unused)]


def _common(codes: Ints) -> Ints:
    """From codes that start at -1, new ones in which all the rare labels are 0."""
    counts = np.bincount(codes + 1)
    rank = np.argsort(np.argsort(-counts, kind="stable"))
    is_common = (counts >= _ROWS_OF_LEVEL) & (rank < MOST_LEVELS)
    return np.where(is_common, is_common.cumsum(), 0).astype(np.int16)[codes + 1]


def dependence(codes: Ints, residuals: Floats, variances: Floats) -> float:
    """The log p-value of the hypothesis that `residuals[k, row]` average 0 under every code.

    `variances` are theirs if so. Codes whose rows vary too little to tell are left out.
    """
    codes = codes.astype(np.intp)
    size = int(codes.max()) + 1
    statistic = 0.0
    freedom = 0
    for residual, variance in zip(residuals, variances, strict=True):
        spread = group_sums(codes, variance, size)
        counts = spread > variance.max()
        statistic += float((group_sums(codes, residual, size)[counts] ** 2 / spread[counts]).sum())
        freedom += int(counts.sum())
    if not freedom:
        return 0.0
    # Far out the p-value underflows, and the statistic ranks the candidates instead.
    chance = chdtrc(freedom, statistic)
    return float(np.log(chance)) if chance > 1e-300 else (freedom - statistic) / 2
