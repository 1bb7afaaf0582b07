"""Puts a log's rows in order of episode and time, as far as its columns say."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from study.core.arrays import Bools, Floats, Ints
from study.core.errors import InputError
from study.readers.layout import Chosen, bare
from study.readers.sheets import cells
from study.readers.sheets.damage import refuse_damaged
from study.readers.sheets.sheet import Sheet
from study.readers.sheets.times import times

_REGULAR_SHARE = 0.9
"""A clock is regular if this share of its intervals is typical. Working days have only 0.8."""
_TYPICAL_WITHIN = 0.25
"""The relative distance from the median interval. It lets months and clock changes pass."""
_GAP = 1.5
"""An interval of more than this many typical ones has room for a missing row."""
_MOST_LATE_STARTS = 0.2
"""The share of rows at which a clock may go back, but not to its origin. Shuffling gives 0.5."""
DOUBTFUL_CLOCKS = ("t", "time", "period")
"""These names may mean a temperature or a duration."""


@dataclass(frozen=True)
class Order:
    """Attributes:

    rows: The positions of the source's rows, in order. None if they are in order as they stand.
    is_last: Once in order, whether a row is the last of its episode.
    stride: Once in order, the ticks of a regular clock from each row to the next, or else 1.
    has_episodes: Whether a column, and not only the order of the rows, tells episodes apart.
    episode: Once in order, the number of each row's id in the episode column, if there is one.
    time, is_dated: Once in order, the `times` of the first step column, if that could be used.
    """

    rows: Ints | None
    is_last: Bools
    stride: Ints
    has_episodes: bool
    episode: Ints | None = None
    time: Floats | None = None
    is_dated: bool = False

    @property
    def before_gap(self) -> Bools:
        """Whether the time shows that rows are missing after a row."""
        return self.stride > 1


def time_order(sheet: Sheet, chosen: Chosen, is_flagged: Bools) -> Order:
    """Rows that all end or have next states need no order, so columns we guessed at may fail.

    `is_flagged` marks the rows that a column says are the last of their episodes.
    """
    may_do_without = sheet.has("next_state") or is_flagged.all()
    episode = None
    try:
        episode = _episodes(sheet)
        if sheet.has("step"):
            return _by_time(sheet, episode, chosen, is_flagged)
    except InputError as error:
        failed = "episode" if episode is None and sheet.has("episode") else "step"
        if not may_do_without or failed in chosen:
            raise
        sheet.notes.append(f"The {failed} column was not used. {error}")
    return _as_listed(sheet, episode)


def _episodes(sheet: Sheet) -> Ints | None:
    """Numbered in the order of their ids, so that the order of the rows does not matter."""
    episode = None
    for key in sheet.keys("episode"):
        if (is_empty := cells.is_empty(sheet, key)).any():
            raise sheet.fault(is_empty.argmax(), f"the {key} is empty")
        codes, distinct = pd.factorize(cells.hashable(sheet.frame[key]))
        if distinct.dtype.kind not in "iu":
            refuse_damaged(sheet, key, codes, np.asarray(distinct))
        values = pd.Series(np.asarray(distinct, object))
        numbers = pd.to_numeric(values, errors="coerce")
        sortable = numbers if numbers.notna().all() else values.astype(str)
        rank = (sortable.rank(method="first").to_numpy(int) - 1)[codes]
        if episode is not None:
            rank, _ = pd.factorize(episode * len(distinct) + rank, sort=True)
        episode = rank
    return episode


def _as_listed(sheet: Sheet, episode: Ints | None) -> Order:
    stride = np.ones(len(sheet.frame), int)
    if episode is None:
        return Order(None, _last_rows(stride[1:] == 0), stride, has_episodes=False)
    rows = None if (np.diff(episode) >= 0).all() else episode.argsort(kind="stable")
    episode = _in_turn(episode, rows)
    return Order(rows, _last_rows(np.diff(episode) != 0), stride, True, episode)


def _in_turn(values: Any, rows: Ints | None) -> Any:
    return values if rows is None else values[rows]


def _last_rows(changes: Bools) -> Bools:
    return np.append(changes, True)


def _by_time(sheet: Sheet, episode: Ints | None, chosen: Chosen, is_flagged: Bools) -> Order:
    clocks = [times(sheet, key) for key in sheet.keys("step")]
    coarsest, is_dated = clocks[0]
    time = _combined([clock for clock, _ in clocks])
    listed = _as_listed(sheet, episode)
    by_time = (time,) if episode is None else (time, episode)
    if is_flagged.all():  # No row follows from another, so ties and gaps do not matter.
        in_turn = np.lexsort(by_time)
        return replace(listed, rows=in_turn, time=coarsest[in_turn], is_dated=is_dated)
    rows = listed.rows
    is_last = listed.is_last
    interval = np.diff(_in_turn(time, rows))
    goes_back = (interval < 0) & ~is_last[:-1]
    is_in_order = not goes_back.any()
    restarts_at_ends = goes_back.any() and _in_turn(is_flagged, rows)[:-1][goes_back].all()
    if restarts_at_ends and episode is not None and not is_dated:
        # One id may hold several episodes, each with a clock that starts again.
        is_in_order = pd.DataFrame(dict(enumerate(by_time))).duplicated().any()

    if not is_in_order and episode is None and _lists_episodes_in_turn(time):
        is_last = _last_rows(_restarts(sheet, time))
    elif not is_in_order:
        rows = np.lexsort(by_time)
        was_reversed = (interval[~is_last[:-1]] < 0).all()
        interval = np.diff(time[rows])
        if (ties := (interval == 0) & ~is_last[:-1]).any():
            raise _unordered(sheet, rows[ties.argmax() + 1], "repeats within an episode")
        header = sheet.headers[sheet.keys("step")[0]]
        is_doubtful = "step" not in chosen and bare(header) in DOUBTFUL_CLOCKS
        if is_doubtful and not was_reversed and _tick(interval[~is_last[:-1]]) is None:
            raise InputError(
                f"The rows are not in order of {header}. If it is the time, give "
                f"--column step={header}. If it is not, give --column step= with no name."
            )

    is_inner = ~(is_last | _in_turn(is_flagged, rows))[:-1]
    if (ties := (interval == 0) & is_inner).any():
        if episode is None:
            raise _unordered(sheet, int(ties.argmax()) + 1, "repeats")
        sheet.notes.append(
            f"Rows with the same time as the one before were left in their order: {ties.sum():,}."
        )
    # Several columns give only ranks, in which no gap shows.
    tick = _tick(interval[is_inner]) if len(sheet.keys("step")) == 1 else None
    ticks = interval / (tick or np.inf)
    stride = np.append(np.where(is_inner & (ticks > _GAP), ticks.round(), 1), 1).astype(int)
    has_episodes = episode is not None or bool(is_last[:-1].any())
    time = _in_turn(coarsest, rows)
    return Order(rows, is_last, stride, has_episodes, listed.episode, time, is_dated)


def _lists_episodes_in_turn(time: Floats) -> bool:
    """If not, the rows are one episode out of order. Sorting several would interleave them."""
    runs_forward = (np.diff(time) < 0).mean() <= _MOST_LATE_STARTS
    return bool(runs_forward or pd.Series(time).duplicated().any())


def _restarts(sheet: Sheet, time: Floats) -> Bools:
    """Between rows, where the clock starts again for another episode."""
    goes_back = np.diff(time) < 0
    is_at_origin = time[1:] == time.min()
    if (goes_back & ~is_at_origin).mean() > _MOST_LATE_STARTS:
        raise _unordered(sheet, int(goes_back.argmax()) + 1, "goes back and forth")
    return goes_back | is_at_origin


def _combined(clocks: list[Floats]) -> Floats:
    """The time of each row. That of several columns, such as a date and an hour, is a rank."""
    first, *finer = clocks
    for column in finer:
        coarse, _ = pd.factorize(first, sort=True)
        fine, distinct = pd.factorize(column, sort=True)
        first = (coarse * len(distinct) + fine).astype(float)
    return first


def _tick(intervals: Floats) -> float | None:
    """The usual interval, if the clock is regular or counts steps."""
    if not len(intervals):
        return None
    median = float(np.median(intervals))
    others = intervals[intervals != median]
    is_counter = median == 1 and (others % 1 == 0).all()
    n_untypical = np.count_nonzero(np.abs(others - median) > _TYPICAL_WITHIN * median)
    is_regular = len(intervals) - n_untypical >= _REGULAR_SHARE * len(intervals)
    return median if is_counter or is_regular else None


def _unordered(sheet: Sheet, position: int, what: str) -> InputError:
    header = ", ".join(sheet.headers[key] for key in sheet.keys("step"))
    return sheet.fault(
        position,
        f"the time ({header}) {what}, so the order is not clear. Name the columns that tell "
        "episodes apart with --column episode=NAME, or give --column step= with no name "
        "to take the rows as they stand. If each row is a decision of its own, as in a bandit "
        "log, give --endings always",
    )
