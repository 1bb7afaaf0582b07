"""Excel and OpenDocument workbooks, in which exactly one sheet holds the table."""

from pathlib import Path

import pandas as pd
from python_calamine import CalamineError

from study.core.errors import InputError
from study.readers.files import check_size, ignored_note
from study.readers.sheets.columns import HEADER_ROWS, Columns
from study.readers.sheets.sheet import Sheet, from_grid, numbered

MAX_WORKBOOK_MB = 100
"""A workbook packs its cells about tenfold."""


def read_workbook(path: Path, columns: Columns) -> Sheet:
    check_size(path, MAX_WORKBOOK_MB)
    try:
        tabs = pd.read_excel(
            path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="calamine"
        )
    except CalamineError as error:
        raise InputError(f"It is not a readable workbook: {error}") from None
    tabs = {name: numbered(grid) for name, grid in tabs.items() if not grid.empty}
    if not tabs:
        raise InputError("The workbook is empty.")
    columns_named = {
        (name, number): columns.count_in(row)
        for name, grid in tabs.items()
        for number, *row in grid.head(HEADER_ROWS).itertuples()
    }
    n_required = len(columns.required)
    holders = sorted({name for (name, _), count in columns_named.items() if count == n_required})
    if len(holders) > 1:
        raise InputError(f"The sheets {holders} each hold a table. Save the one you mean apart.")

    def fit(place: tuple[str, int]) -> tuple[int, int]:
        # If no row names any, the widest is the one to quote in the message.
        name, number = place
        return columns_named[place], (tabs[name].loc[number] != "").sum()

    chosen, header_row = max(columns_named, key=fit)
    sheet = from_grid(tabs[chosen].loc[header_row:], columns)
    sheet.notes.extend(ignored_note("sheet", [name for name in tabs if name != chosen]))
    return sheet
