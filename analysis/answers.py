"""The folder that `--out` names for an answer: a report, with data files beside it."""

import csv
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Number
from typing import Any

import pandas as pd

from analysis.page import Page, stored_subject, write_page
from study.core.errors import InputError
from study.runs.store import TEMPORARY, Store, writing_to

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")
_PLAIN_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


@dataclass(frozen=True)
class AnswerFolder:
    """A folder that is empty, or holds an earlier answer about the same thing.

    Attributes:
        subject: A hash of what the answer is about.
        kind: What messages call the answer, such as "diagnosis".
        source: What they call its subject, such as "model".
    """

    store: Store
    subject: str
    kind: str
    source: str

    def check(self) -> None:
        """Refuse a folder that holds anything else. Call it before any slow work."""
        with writing_to(self.store):
            if all(name.startswith(TEMPORARY) for name in self.store.entries()):
                return
            stored = stored_subject(self.store)
        if stored is None:
            raise InputError(
                f"{self.store} is not a {self.kind} that names its {self.source}, and is not empty."
                " Choose another --out."
            )
        if stored != self.subject:
            raise InputError(
                f"{self.store} holds the {self.kind} of another {self.source}, or of this one"
                " before it changed. Delete it, or choose another --out."
            )

    def write(self, page: Page, files: Mapping[str, bytes]) -> str:
        """Replace the report and its `files`, and return where the report is."""
        self.check()  # Another command may have written there in the meantime.
        with writing_to(self.store):
            place = write_page(replace(page, subject=self.subject), self.store)
            for name, data in files.items():
                self.store.write(name, data)
        return place


def spreadsheet_csv(table: pd.DataFrame) -> bytes:
    """A table without its index, as CSV in which no spreadsheet finds a formula.

    Text that would start one gets a leading apostrophe. The byte order mark tells Excel that the
    file is UTF-8.

    >>> spreadsheet_csv(pd.DataFrame({"state": ["=1+1", "-2"]})).decode("utf-8-sig").split()
    ['"state"', '"\\'=1+1"', '"-2"']
    """
    inert = table.astype(object).map(_inert).rename(columns=_inert)
    text = inert.to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\r\n")
    return text.encode("utf-8-sig", errors="backslashreplace")


def _inert(cell: Any) -> Any:
    if cell is None or cell is pd.NA or isinstance(cell, Number):
        return cell
    text = str(cell)
    return f"'{text}" if _FORMULA.match(text) and not _PLAIN_NUMBER.fullmatch(text) else text
