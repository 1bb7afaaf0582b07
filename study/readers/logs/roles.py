"""What each of a log's columns is for, and the shapes of table that are easy to mistake."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from study.core.arrays import Floats, Ints
from study.core.errors import InputError
from study.core.wording import listed
from study.readers.layout import ColumnNames, bare, chosen_names
from study.readers.logs.evidence import association
from study.readers.logs.rows import CodedRows, Where
from study.readers.sheets import cells
from study.readers.sheets.columns import Columns, next_names
from study.readers.sheets.sheet import Sheet

MARKS = ("terminated", "done", "not_terminal")
"""The roles that say where episodes really end."""
OF_THE_ACTION = ("action", "propensity", "duration", "after")
_LATER = (*OF_THE_ACTION, "reward", "cost", "next_state", *MARKS, "truncated")
_OUTCOMES = {"reward", "rewards", "cost", "costs", "metrics"}
"""Columns of these names follow the action, even if another one was chosen as the reward."""
_SUBJECT = re.compile(
    r"(user|customer|client|patient|subject|person|participant|player|student|account|session"
    r"|visitor|env|worker)(id|no|nr|number|key|name|index|idx)?"
)
_ID = re.compile(r"(.*[\W_])?(?i:id|uid|uuid)|.*[a-z](Id|ID)")
_NUMBERED = re.compile(r"(\D+)(\d{1,3})")
_INSPECTED_ROWS = 50_000
_CLEARLY_MORE = 30
"""By chance, a G statistic hardly exceeds twice that of a like table by this much."""
_RESHAPE = (
    "The columns {} look like the stages of one episode, side by side. A log has one row for each "
    "step, so stack them in columns named episode, step, state, action and reward, as "
    "pandas.wide_to_long does. Put a final outcome in the reward of each episode's last row."
)


class _LogColumns(Columns):
    def locate(self, cells: Sequence[Any]) -> dict[str, int]:
        try:
            return super().locate(cells)
        except InputError as error:
            if (stages := _stages(cells)) and "action" not in self.chosen:
                raise InputError(f"{_RESHAPE.format(listed(stages))} Otherwise: {error}") from None
            raise


def log_columns(columns: ColumnNames, rewards_optional: bool) -> Columns:
    required = ("state", "action") if rewards_optional else ("state", "action", "reward")
    # No header has one of these three meanings by its name.
    chosen = {"before": (), "after": (), "ignore": (), **chosen_names(columns)}
    optional = ("episode", "step", *_LATER, "before", "ignore")
    return _LogColumns(required, optional, chosen, keeps_all=True, finds_state=True)


def is_named_as_id(name: str) -> bool:
    return bool(_SUBJECT.fullmatch(bare(name)) or _ID.fullmatch(name))


def outcomes(sheet: Sheet) -> set[str]:
    """The columns whose names say that they follow the action, unless the user says otherwise."""
    names = _column_names(sheet)
    usual = {*_OUTCOMES, *next_names(names)}
    return {name for name in names if bare(name) in usual} - {*sheet.names("before")}


def _column_names(sheet: Sheet) -> list[str]:
    return [name for name in dict.fromkeys(str(each).strip() for each in sheet.raw) if name]


def unused_and_later(sheet: Sheet) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The columns that may have been known before the action and have no role, and the later."""
    if both := [name for name in sheet.names("before") if name in sheet.names("after")]:
        raise InputError(f"{both[0]} is named as known both before and after the action.")
    if both := [name for name in sheet.names("state") if name in sheet.names("after")]:
        raise InputError(
            f"{both[0]} is in the state, so it must be known before the action. If each row holds "
            "the state after its action, give --state-is after."
        )
    later = [name for role in _LATER for name in sheet.names(role)]
    used = {name for key, name in sheet.headers.items() if key not in sheet.keys("before")}
    free = [name for name in _column_names(sheet) if name not in used]
    later += filter(outcomes(sheet).__contains__, free)
    return tuple(name for name in free if name not in later), tuple(dict.fromkeys(later))


def has_bandit_names(sheet: Sheet) -> bool:
    """Those of the Open Bandit Dataset, or of its pipeline's arrays."""
    if any(map(sheet.has, ("next_state", *MARKS, "truncated"))):
        return False
    names = {bare(header.partition("[")[0]) for header in sheet.headers.values()}
    return {"itemid", "click"} <= names or ("context" in names and not sheet.has("episode"))


def _stages(header: Sequence[Any]) -> list[str]:
    """Columns such as S1, A1, S2, A2: several names that each come with the same numbers."""
    matches = [match for name in header if (match := _NUMBERED.fullmatch(str(name).strip()))]
    numbers: dict[str, set[str]] = {}
    for match in matches:
        numbers.setdefault(match[1], set()).add(match[2])
    sets = [each for each in numbers.values() if len(each) > 1]
    return [match[0] for match in matches if sets.count(numbers[match[1]]) > 1]


def refuse_wide(sheet: Sheet) -> None:
    """In a row for each episode, a state of all stages holds what followed the first action."""
    stages = _stages(list(sheet.raw))
    states, actions = (
        [int(re.sub(r"\D", "", name)) for name in sheet.names(role) if name in stages]
        for role in ("state", "action")
    )
    is_long = any(map(sheet.has, ("step", "next_state", *MARKS, "truncated")))
    if is_long or not (states and actions) or max(states) <= min(actions):
        return
    if not sheet.has("episode") or not sheet.frame.duplicated(sheet.keys("episode")).any():
        raise InputError(
            f"{_RESHAPE.format(listed(stages))} If each row is one step already, name a column "
            "that numbers the steps with --column step=NAME."
        )


def ask_about_ids(rows: CodedRows, sheet: Sheet, names: Sequence[str], where: Where | None) -> None:
    """Asks if one of some columns may tell apart the episodes of rows that would be chained."""
    rows = rows.taken(np.arange(len(rows.state)) < _INSPECTED_ROWS)
    coordinates = None if where is None else where(rows.position)
    raw = sheet.raw.loc[sheet.frame.index[rows.position]]
    for header, column in raw.items():
        name = str(header).strip()
        if name not in names:
            continue
        codes, distinct = pd.factorize(cells.hashable(column).astype(str), use_na_sentinel=False)
        if not np.diff(codes)[~rows.is_last[:-1]].any():
            continue
        repeats = len(distinct) <= len(codes) / 2
        if _SUBJECT.fullmatch(bare(name)) or (
            repeats and (_ID.fullmatch(name) or _chains_better(rows, codes, coordinates))
        ):
            raise InputError(
                f"The column {name} may tell episodes apart. If it does, give "
                f"--column episode={name}. If each row follows from the row before it, whatever "
                f"its {name}, give --column episode= with no name."
            )


def _chains_better(rows: CodedRows, group: Ints, coordinates: Floats | None) -> bool:
    """Whether a group's previous row predicts a state better than the row above, or any of its."""
    pair = rows.pair

    def strength(order: np.ndarray) -> float:
        return association(pair[order[:-1]], rows.state[order[1:]])

    shuffled = np.lexsort((np.random.default_rng(0).random(len(group)), group))
    if coordinates is not None:  # Raw states do not repeat, but those of one episode are close.
        listed, mixed, grouped = (
            np.abs(np.diff(coordinates[order], axis=0)).mean(axis=0)
            for order in (np.arange(len(group)), shuffled, group.argsort(kind="stable"))
        )
        # A gap between ranks has a standard deviation of at most a quarter, so this is 4 errors.
        return bool((grouped + len(group) ** -0.5 < 0.9 * np.minimum(mixed, listed)).any())
    rival = max(strength(np.arange(len(group))), strength(shuffled))
    return strength(group.argsort(kind="stable")) > 2 * rival + _CLEARLY_MORE
