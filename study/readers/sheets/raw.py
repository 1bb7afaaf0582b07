"""A table's columns with the types that their text stands for."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from study.core.arrays import Bools
from study.core.errors import InputError
from study.readers.sheets import cells
from study.readers.sheets.sheet import Sheet

_INSPECTED_ROWS = 1000
_CODE = r"[+-]?(0\d+|\d{16,})"
"""Zeros in front, or more digits than a float has, mark an id and not an amount."""
_DATE = r"\d{4}-\d\d-\d\d([ T].*)?"
_TRUTH = {"true": 1.0, "false": 0.0}
_NO_NUMBER = {word.lower() for word in cells.NOTHING} | {"", "none", "-", "?"}
_NO_NUMBER |= {sign + word for sign in ("", "+", "-") for word in ("inf", "infinity")}
_FEWEST_NUMBERS = 20
"""Fewer different numbers beside a common word may be labels, such as 1, 2 and 3+."""


def typed(sheet: Sheet) -> pd.DataFrame:
    """The sheet's frame, with numbers, dates, and true or false for columns of such text.

    An empty cell is a missing value. Among numbers, so are an infinity and a word such as NA. True
    and false become 1 and 0 if some are missing. Every other column stays as it is.

    >>> texts = pd.DataFrame({"dose": ["1,5", "?"], "code": ["007", "12"], "on": ["TRUE", "false"]})
    >>> typed(Sheet(texts, {}, [])).to_dict("list")
    {'dose': [1.5, nan], 'code': ['007', '12'], 'on': [True, False]}
    """
    columns = [
        _typed(replace(sheet, frame=column.to_frame("cell"), notes=[])).rename(name)
        for name, column in sheet.frame.items()
    ]
    return pd.concat(columns, axis=1)


def require_numbers(sheet: Sheet, key: str, column: pd.Series) -> None:
    """Refuses a column of numbers that `typed` left as text, because it cannot read some cell."""
    if column.dtype.kind != "O" or isinstance(column.dtype, pd.CategoricalDtype):
        return
    shares = column.dropna().astype(str).value_counts(normalize=True)
    numbers = shares[shares.index.str.fullmatch(r"[+-]?[\d.,]*\d")]
    least = 0.9 if len(numbers) >= _FEWEST_NUMBERS else 0.99
    if numbers.sum() < least or numbers.index.str.fullmatch(_CODE).any():
        return
    name = sheet.headers[key]
    named = replace(sheet, frame=sheet.frame[key].to_frame(name))
    try:
        cells.numbers_where(named, name, _says_something(sheet.frame[key]))
    except InputError as error:
        raise InputError(f"{error} Mend or empty that cell, or leave the column out.") from None


def _typed(sheet: Sheet) -> pd.Series:
    column = sheet.frame["cell"]
    if column.dtype == object and infer_dtype(column) != "string":  # As a workbook gives them.
        is_blank = column.map(lambda cell: isinstance(cell, str) and not cell)
        column = column.mask(is_blank).infer_objects()
    if column.dtype.kind == "f":
        return column.mask(np.isinf(column.to_numpy(float, na_value=np.nan)))
    if column.dtype.kind != "O" or isinstance(column.dtype, pd.CategoricalDtype):
        return column
    is_given = ~cells.is_empty(sheet, "cell")
    first = column[is_given].iloc[:_INSPECTED_ROWS].astype(str)
    first = first[_says_something(first)]
    if first.empty:
        return column.where(is_given)
    with suppress(InputError, ValueError):  # A later cell is of another kind.
        sample = replace(sheet, frame=first.to_frame("cell"))
        if cells.are_numbers(sample, "cell", len(first)) and not first.str.fullmatch(_CODE).any():
            numbers = cells.numbers_where(sheet, "cell", _says_something(column))
            is_whole = np.array_equal(numbers, numbers.round()) and np.abs(numbers).max() < 2**53
            return pd.Series(numbers.astype(int) if is_whole else numbers, column.index)
        if first.str.fullmatch(_DATE).all():
            return pd.to_datetime(column.where(_says_something(column)), format="ISO8601")
        if first.str.lower().isin(_TRUTH).all():
            truth = column.astype(str).str.lower().map(_TRUTH)
            if np.array_equal(truth.notna(), _says_something(column)):
                return truth if truth.hasnans else truth.astype(bool)
    return column.where(is_given)


def _says_something(column: pd.Series) -> Bools:
    return (column.notna() & ~column.astype(str).str.lower().isin(_NO_NUMBER)).to_numpy(bool)
