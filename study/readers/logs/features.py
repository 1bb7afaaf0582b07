"""The state of a log that names none: every column that can serve a policy for new rows."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from study.core.errors import InputError
from study.core.limits import require_count
from study.core.wording import listed
from study.readers.layout import Chosen, bare
from study.readers.logs import roles
from study.readers.logs.evidence import sampled
from study.readers.logs.observations import MAX_RAW_COLUMNS
from study.readers.logs.order import DOUBTFUL_CLOCKS
from study.readers.sheets import cells
from study.readers.sheets.columns import next_names
from study.readers.sheets.raw import require_numbers, typed
from study.readers.sheets.sheet import Sheet
from study.readers.sheets.times import times

_INSPECTED_ROWS = 20_000
_MOST_NAMED_IDS = 50
"""A column that is named as an id is a category if it has no more values, such as a few sites."""
_FEWEST_TO_JUDGE = 20
"""So many different values show that a column counts rows, or holds ids."""
_DATE = re.compile(r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ](\d\d?|[A-Za-z]{3})[-/. ]\d{2,4})\b.*")
_CLOCK = re.compile(r"(.*[\W_])?(date|datetime|timestamp|at)", re.IGNORECASE)
_LEAST_DATE = 20_000
"""A date as a number counts days, as in spreadsheets, or seconds, or is written as 20250131."""
_SOME_OTHERS = 3
"""Beside so many usable columns, a `state` that looks like a region is in doubt."""


def with_state(sheet: Sheet, chosen: Chosen) -> Sheet:
    """The sheet in which the usable ones among the candidates are the state."""
    candidates = sheet.keys("state")
    names = [sheet.headers[key] for key in candidates]
    if twins := [name for name in names if names.count(name) > 1]:
        raise InputError(f"Several columns are named {twins[0]}. Keep one.")
    _ask_about_roles(sheet, chosen)
    later = roles.outcomes(sheet)
    keys = {name: key for name, key in zip(names, candidates, strict=True) if name not in later}
    require_count(len(keys), MAX_RAW_COLUMNS, "raw columns")
    flaws = {name: _flaw(sheet, key) for name, key in keys.items()}
    taken = [name for name, flaw in flaws.items() if not flaw or name in sheet.names("before")]
    left_out = listed([f"{name} ({flaws[name]})" for name in keys if name not in taken], 20)
    if not taken:
        raise InputError(
            "There is no column state, and no other column can serve as one: "
            f"{left_out or listed(names)}. If it has another name, give --column state=NAME."
        )
    sheet.notes.append(f"No column is named state, so these were taken: {listed(taken, 40)}.")
    if left_out:
        sheet.notes.append(f"These columns cannot serve a policy for new rows: {left_out}.")
    renamed = {keys[name]: f"state ({name})" for name in taken}
    if "next_state" not in chosen:
        following = _following(sheet, taken)
        renamed |= {key: f"next_state ({sheet.headers[key]})" for key in following}
    renamed |= {key: key for key in sheet.frame if key not in candidates}
    frame = sheet.frame[list(renamed)].rename(columns=renamed)
    headers = {new: sheet.headers[old] for old, new in renamed.items()}
    return replace(sheet, frame=frame, headers=headers)


def _following(sheet: Sheet, taken: list[str]) -> list[str]:
    """The keys of `next_x` for each taken column x, if all have one."""
    by_name = {bare(sheet.headers[key]): key for key in sheet.keys("state")}
    found = {x: by_name[name] for x in taken for name in next_names([x]) if name in by_name}
    lacking = [name for name in taken if name not in found]
    if found and lacking and not (sheet.has("episode") or sheet.has("step")):
        raise InputError(
            f"Some columns have their next values beside them, but {listed(lacking)} do not. Add "
            f"columns such as next_{lacking[0]}, or leave those out with --column ignore=NAME. If "
            "each row follows from the row before it, give --column next_state= with no name."
        )
    return [] if lacking else list(found.values())


def _flaw(sheet: Sheet, key: str) -> str | None:
    """Why a column cannot serve a policy for new rows, if it cannot."""
    name, whole = sheet.headers[key], sheet.frame[key]
    rows = sampled(len(whole), _INSPECTED_ROWS)
    some = replace(sheet, frame=whole.iloc[rows].to_frame())
    column = cells.hashable(typed(some)[key])
    given = column.dropna()
    n_distinct = given.nunique()
    if n_distinct <= 1 and cells.hashable(whole).nunique(dropna=False) == 1:
        return "constant" if n_distinct else "empty"
    if column.dtype.kind in "biuf":
        numbers = given.to_numpy(float)
        if _CLOCK.fullmatch(name) and n_distinct and numbers.min() > _LEAST_DATE:
            return "dates"
        if (numbers % 1).any():
            return None
        steps = np.diff(numbers)
        is_counter = (steps > 0).all() or np.ptp(numbers) == len(whole) - 1 == n_distinct - 1
        if name.startswith("Unnamed: ") or (n_distinct >= _FEWEST_TO_JUDGE and is_counter):
            return "a row counter"
    elif column.dtype.kind == "M" or given.iloc[:100].astype(str).str.fullmatch(_DATE).all():
        return "dates" if len(given) else None
    if roles.is_named_as_id(name) and n_distinct > _MOST_NAMED_IDS:
        return "ids"
    if column.dtype.kind in "biufm" or n_distinct < _FEWEST_TO_JUDGE:
        return None
    if not roles.is_named_as_id(name):
        require_numbers(some, key, column)
    # A label that only one episode has is of no use in another.
    units = sheet.frame[sheet.keys("episode")].iloc[rows].astype(str).assign(label=column)
    labels = units.dropna().drop_duplicates().label if _has_many_episodes(units) else given
    return "ids or free text" if (labels.value_counts() == 1).sum() > len(labels) / 2 else None


def _has_many_episodes(units: pd.DataFrame) -> bool:
    return units.shape[1] > 1 and units.iloc[:, 0].nunique() >= _FEWEST_TO_JUDGE


def _ask_about_roles(sheet: Sheet, chosen: Chosen) -> None:
    """Among raw columns, a short or common name may be just another measurement."""
    if sheet.has("next_state"):
        raise InputError(
            f"There is no column state, but {listed(sheet.names('next_state'))} was read as the "
            "next state. Give --column state=NAME, or else --column next_state= with no name."
        )
    guessed = {role: bare(name) for role, name in sheet.headers.items() if role not in chosen}
    doubtful = {"duration", "prob", "probability", "a", "r"}
    if {"a", "r"} <= {guessed.get("action"), guessed.get("reward")} and "b" not in guessed.values():
        doubtful -= {"a", "r"}
    if guessed.get("step") in DOUBTFUL_CLOCKS and not _runs_one_way(sheet):
        doubtful.add(guessed["step"])
    asked = {
        role: sheet.headers[role]
        for role in ("action", "reward", "step", "duration", "propensity")
        if guessed.get(role) in doubtful
    }
    if asked:
        readings = ", and ".join(f"{name} may be the {role}" for role, name in asked.items())
        options = " ".join(f"--column {role}={name}" for role, name in asked.items())
        raise InputError(
            f"The column {readings}. If so, give {options}. Name any that is something else in "
            "--column before=NAME if it is known before the action, or else in --column after=NAME."
        )


def _runs_one_way(sheet: Sheet) -> bool:
    first = replace(sheet, frame=sheet.frame.iloc[:_INSPECTED_ROWS], notes=[])
    try:
        clock = pd.Series(times(first, "step")[0], first.frame.index)
    except InputError:
        return False
    episodes = [first.frame[key].astype(str) for key in sheet.keys("episode")]
    steps = (clock.groupby(episodes) if episodes else clock).diff().dropna()
    return min((steps < 0).sum(), (steps > 0).sum()) <= 0.2 * len(steps)


def ask_about_state(sheet: Sheet, unused: tuple[str, ...]) -> None:
    """A column named state may be one among many, such as a state of the USA."""
    if len(unused) < _SOME_OTHERS or sheet.keys("state") != ["state"] or sheet.has("next_state"):
        return
    name, first = sheet.headers["state"], sheet.frame.iloc[:_INSPECTED_ROWS]
    is_letter = bare(name) == "s" and bare(sheet.names("action")[0]) != "a"
    if not (is_letter or first["state"].astype(str).str.fullmatch("[A-Z]{2}").all()):
        return
    raw = sheet.raw.loc[first.index].rename(columns=lambda each: str(each).strip())
    raw = raw.loc[:, ~raw.columns.duplicated()]
    others = replace(sheet, frame=raw, headers={each: each for each in raw}, notes=[])
    usable = [each for each in unused[:MAX_RAW_COLUMNS] if _is_usable(others, each)]
    if len(usable) >= _SOME_OTHERS:
        raise InputError(
            f"The column {name} may be the whole state, or one column beside {listed(usable)}. If "
            f"a policy should go by it alone, give --column state={name}. To take every column, "
            "give --column state= with no name."
        )


def _is_usable(sheet: Sheet, key: str) -> bool:
    try:
        return _flaw(sheet, key) is None
    except InputError:
        return False
