"""States that repeat too little for a table, and so stay the user's own columns."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from study.core.arrays import Floats, Ints
from study.core.errors import InputError
from study.core.limits import require_count
from study.readers.logs.evidence import ranks, sampled
from study.readers.logs.labelling import FEWEST_IDS, FEWEST_MEASUREMENTS, is_measured
from study.readers.sheets import cells
from study.readers.sheets.labels import state_keys
from study.readers.sheets.raw import require_numbers, typed
from study.readers.sheets.sheet import Sheet

MAX_RAW_COLUMNS = 300
MAX_RAW_ROWS = 3_000_000
MAX_RAW_CELLS = 100_000_000
_INSPECTED_ROWS = 200_000
_UNSEEN_MEASUREMENTS = 0.02
_UNSEEN_LABELS = 0.2
"""A table is of little use if it would lack the states of this share of new rows."""
_SURELY_RAW = 0.99
_COMPARED_COLUMNS = 30


@dataclass(frozen=True)
class Observations:
    """Attributes:

    table: The typed state of each of the sheet's rows, followed by each one's next state, if any.
    codes: For the state and for any next state, numbers that are equal where all cells are.
    empty: The number of the state whose cells are all missing, if there is one.
    """

    table: pd.DataFrame
    codes: list[Ints]
    empty: int | None

    @classmethod
    def of(cls, sheet: Sheet) -> "Observations":
        _require_size(sheet)
        columns = {sheet.headers[keys[0]]: _stacked(sheet, keys) for keys in state_keys(sheet)}
        table = pd.DataFrame(columns, copy=False)
        codes = _identities(table)
        is_empty = np.logical_and.reduce([column.isna() for column in columns.values()])
        empty = int(codes[is_empty.argmax()]) if is_empty.any() else None
        return cls(table, np.split(codes, len(table) // len(sheet.frame)), empty)

    def coordinates(self, positions: Ints) -> Floats:
        """Some rows as numbers from 0 to 1, which show how far apart they are."""
        some = self.table.iloc[positions, :_COMPARED_COLUMNS]
        return np.column_stack([ranks(column) for _, column in some.items()])


def are_rarely_repeated(sheet: Sheet, is_taken: bool) -> bool:
    """Whether a table would lack many new rows' states, by the Good-Turing estimate.

    If the user named the state, a short log and one column of ids stay tables. So does a log that
    is too large to be raw, unless it could be no table either.
    """
    keys, n_rows = sheet.keys("state"), len(sheet.frame)
    if n_rows < (FEWEST_MEASUREMENTS if is_taken else FEWEST_IDS):
        return False
    has_measurements = any(is_measured(sheet, key) for key in keys)
    if not (has_measurements or is_taken or len(keys) > 1):
        return False
    most = _UNSEEN_MEASUREMENTS if has_measurements else _UNSEEN_LABELS
    # A sample repeats less than the whole, so it can settle only that the log is a table.
    n_inspected = min(_INSPECTED_ROWS, 20 * _INSPECTED_ROWS // len(keys))
    share = _share_seen_once(sheet.frame[keys].iloc[sampled(n_rows, n_inspected)])
    if share <= most or share > _SURELY_RAW:
        return share > most
    try:
        _require_size(sheet)
    except InputError:
        return False
    return n_rows <= n_inspected or _share_seen_once(sheet.frame[keys]) > most


def _require_size(sheet: Sheet) -> None:
    n_rows, n_columns = len(sheet.frame), len(sheet.keys("state"))
    require_count(n_columns, MAX_RAW_COLUMNS, "raw columns")
    require_count(n_rows, MAX_RAW_ROWS, "rows of raw columns")
    require_count(n_rows * n_columns, MAX_RAW_CELLS, "cells of raw columns")


def _stacked(sheet: Sheet, keys: list[str]) -> pd.Series:
    """A column of the state above that of the next state, in the coarser type of the two."""
    parts = [column for _, column in typed(replace(sheet, frame=sheet.frame[keys])).items()]
    for key, part in zip(keys, parts, strict=True):
        require_numbers(sheet, key, part)
    if all(part.dtype.kind in "biuf" for part in parts) and len({p.dtype for p in parts}) > 1:
        kind = np.float32 if any(part.dtype == np.float32 for part in parts) else float
        parts = [pd.Series(part.to_numpy(kind, na_value=np.nan)) for part in parts]
    return cells.hashable(pd.concat(parts, ignore_index=True))


def _share_seen_once(table: pd.DataFrame) -> float:
    return np.count_nonzero(np.bincount(_identities(table)) == 1) / len(table)


def _identities(table: pd.DataFrame) -> Ints:
    joint = np.zeros(len(table), np.uint64)
    for _, column in table.items():
        if column.dtype.kind in "biuf":
            values = column.to_numpy(float, na_value=np.nan) + 0.0  # -0.0 has other bits than 0.0.
            values[np.isnan(values)] = np.nan
        else:
            values, _ = pd.factorize(cells.hashable(column))
        joint = pd.util.hash_array(joint) ^ pd.util.hash_array(values)
    return pd.factorize(joint)[0]
