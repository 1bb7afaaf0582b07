"""A user's raw columns as standard scores and label codes, which a regression can use."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from study.core.arrays import Bools, Floats, Ints
from study.policies.rows import UserRows
from study.policies.vocabulary import Vocabulary
from study.readers.sheets import cells
from study.readers.sheets.labels import MISSING, match_key
from study.readers.sheets.raw import typed

GAP = -99.0
"""Stands for a missing cell, an unseen label, or a row before the start of its episode."""
_KNOTS = 65
_MOST_LABELS = 32
_INSPECTED_ROWS = 200_000
_BEYOND_RANGE = 0.25
"""A number is far from the log if it lies this share of the logged range outside it."""


@dataclass(frozen=True)
class Scale:
    """A column of numbers, as a broken line from `knots` to `scores`.

    A score is halfway between the z-score and the normal quantile, so that neither a long tail nor
    a crowded value takes up most of the scale. If the log had no gaps, one counts as the middle.
    """

    name: str
    knots: list[float]
    scores: list[float]
    has_gaps: bool

    @classmethod
    def of(cls, name: str, values: Floats) -> "Scale":
        known = np.sort(values[np.isfinite(values)])
        has_gaps = len(known) < len(values)
        if not len(known) or known[0] == known[-1]:
            return cls(name, known[:1].tolist() or [0.0], [0.0], has_gaps)
        knots = np.unique(np.quantile(known, np.linspace(0, 1, _KNOTS), method="nearest"))
        ranks = (known.searchsorted(knots) + known.searchsorted(knots, "right")) / 2 / len(known)
        shares, places = ((each - known[0]) / np.ptp(known) for each in (known, knots))
        scores = np.clip((places - shares.mean()) / shares.std(), -4, 4)
        scores += ndtri(ranks.clip(0.002, 0.998))
        spread = np.interp(known, knots, scores)
        scores = (scores - spread.mean()) / spread.std()
        return cls(name, knots.tolist(), scores.tolist(), has_gaps)

    def values(self, rows: UserRows) -> Floats:
        """The column's own numbers, with NaN for a gap."""
        sheet = rows.sheet(self.name)
        column = sheet.frame[self.name]
        if column.dtype.kind not in "biufmM":
            column = typed(sheet)[self.name]
        if column.dtype.kind in "biufmM":
            return _as_numbers(column)
        return cells.numbers_where(sheet, self.name, ~cells.is_missing(sheet, self.name))

    def encoded(self, values: Floats) -> Floats:
        scores = np.interp(values, self.knots, self.scores)
        return np.where(np.isnan(values), GAP * self.has_gaps, scores)

    def is_far(self, values: Floats) -> Bools:
        low, high = self.knots[0], self.knots[-1]
        margin = _BEYOND_RANGE * (high - low)
        return (values < low - margin) | (values > high + margin)


@dataclass(frozen=True)
class Labels:
    """A column of labels. One that is not among the commonest counts as a gap."""

    name: str
    labels: list[str]

    @classmethod
    def of(cls, name: str, column: pd.Series) -> "Labels":
        counts = cells.hashable(column).dropna().astype(str).value_counts()
        spellings: dict[str, str] = {}
        for label in sorted(counts.index[: 4 * _MOST_LABELS], key=lambda x: (-counts[x], x)):
            spellings.setdefault(match_key(label), label)
        return cls(name, list(spellings.values())[:_MOST_LABELS] or [""])

    def values(self, rows: UserRows) -> Floats:
        """Each cell's place among the labels, with NaN for a gap."""
        codes = Vocabulary((self.name,), self.labels).numbers(rows)
        return np.where(codes == MISSING, np.nan, codes)

    def encoded(self, values: Floats) -> Floats:
        return np.nan_to_num(values, nan=GAP)

    def is_far(self, values: Floats) -> Bools:
        return np.zeros(len(values), bool)


Column = Scale | Labels


def columns_of(table: pd.DataFrame) -> list[Column]:
    some = table.iloc[:: 1 + len(table) // _INSPECTED_ROWS]
    return [
        Scale.of(str(name), _as_numbers(table[name]))
        if column.dtype.kind in "biufmM"
        else Labels.of(str(name), column)
        for name, column in some.items()
    ]


def column_from_json(stored: dict[str, Any]) -> Column:
    return Labels(**stored) if "labels" in stored else Scale(**stored)


def _as_numbers(column: pd.Series) -> Floats:
    if column.dtype.kind == "M":
        column = column - pd.Timestamp(0, tz=column.dt.tz)
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    return column.to_numpy(float, na_value=np.nan)


def with_history(now: Sequence[Floats], action: Ints, previous: Ints, memory: int) -> list[Floats]:
    """The encoded columns `now`, and then for each earlier row its columns and its action.

    `previous` holds the place of the row before each, or -1.
    """
    columns = list(now)
    step = [*now, np.where(action == MISSING, GAP, action).astype(np.float32)]
    earlier = np.arange(len(previous))
    for _ in range(memory - 1):
        earlier = np.where(earlier < 0, -1, previous[earlier])
        columns += [np.where(earlier < 0, np.float32(GAP), each[earlier]) for each in step]
    return columns
