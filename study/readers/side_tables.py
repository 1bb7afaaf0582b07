"""Tables that go with a log or a model: known rewards, allowed actions, and a policy.

The first two are matched to the log's labels. They may know more states and actions than the
log, so rows that match none are only counted, in the log's `notes`. Their columns may have the
log's names or ours.
"""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from study.core.arrays import Bools, Floats, Ints
from study.core.errors import InputError
from study.core.validation import as_floats
from study.models.mdp import MDP
from study.readers.files import naming
from study.readers.layout import ColumnNames, chosen_names
from study.readers.logs import Log
from study.readers.sheets import cells, read_sheet
from study.readers.sheets.columns import Columns
from study.readers.sheets.labels import MISSING, LabelIndex, ids, joint_ids, match_key
from study.readers.sheets.sheet import Sheet

_NOT_ASCII = re.compile(r"[^\0-\x7f]+")


@dataclass(frozen=True)
class _Listed:
    """A side table's rows in the log's numbers, which are `MISSING` where the log has none."""

    sheet: Sheet
    state: Ints
    action: Ints

    @property
    def is_matched(self) -> Bools:
        return (self.state != MISSING) & (self.action != MISSING)


def read_rewards(source: Any, log: Log, encoding: str | None = None) -> Floats:
    """`R[s, a]` in the log's numbers, with NaN where it is not given. Costs are negated.

    Args:
        source: A table of `state, action` and `reward` or `cost`; a dict or a Series by
            (state, action); or an array `[s, a]`, if the log's ids are whole numbers.

    >>> from study.readers.logs import read_log
    >>> log = read_log({"state": ["a", "b"], "action": [1, 2], "r": [0, 0], "sp": ["b", "a"]})
    >>> read_rewards({("a", 2): 5}, log).tolist()
    [[nan, 5.0], [nan, nan]]
    """
    _require_table(log, "Known rewards", "Put each step's reward in a column of the log")
    if isinstance(source, (np.ndarray, list)):
        known = _by_id(as_floats(source, "The known rewards"), log, "known rewards")
        if np.isinf(known).any():
            raise InputError("A known reward is infinite. Leave one that is not known as NaN.")
        return known
    if isinstance(source, (Mapping, pd.Series)):
        source = _table_of_rewards(source)
    with naming(source):
        listed = _read(source, log, encoding, ("state", "action", "reward"))
        sheet = listed.sheet
        name = sheet.payments[0]
        is_given = ~cells.is_empty(sheet, name)
        paid = sheet.net([cells.numbers_where(sheet, each, is_given) for each in sheet.payments])
        rows = np.flatnonzero(is_given & listed.is_matched)
        pairs = listed.state[rows], listed.action[rows]
        known = np.full((log.n_states, log.n_actions), np.nan)
        known[pairs] = paid[rows]
        if (differs := known[pairs] != paid[rows]).any():
            raise sheet.fault(rows[differs.argmax()], f"another row gives this pair another {name}")
    return known


def read_allowed(source: Any, log: Log, encoding: str | None = None) -> Bools:
    """`allowed[s, a]` in the log's numbers. A state that is not listed allows every action.

    Args:
        source: A table of `state, action`, which may have a yes-or-no column `allowed`; a dict
            from a state to its actions; a list of the actions of every state; or a boolean
            array `[s, a]`, if the log's ids are whole numbers.

    >>> from study.readers.logs import read_log
    >>> log = read_log({"state": ["a", "b"], "action": [1, 2], "r": [0, 0], "sp": ["b", "a"]})
    >>> read_allowed({"a": [1]}, log).tolist()
    [[True, False], [True, True]]
    """
    if is_by_state(source):
        _require_table(log, "Allowed actions", "Give one list of actions for all rows")
    with naming(source):
        if isinstance(source, (str, os.PathLike, pd.DataFrame)):
            allowed = _allowed_by_table(source, log, encoding)
        elif isinstance(source, (Mapping, pd.Series)):
            allowed = _allowed_by_table(_table_of_actions(source, log), log)
        elif _is_mask(source):
            allowed = _by_id(np.asarray(source, bool), log, "allowed actions")
        else:
            allowed = np.tile(_allowed_everywhere(source, log), (log.n_states, 1))
        stuck = np.flatnonzero(~allowed.any(axis=1))
        if len(logged := stuck[np.isin(stuck, log.state)]):
            raise InputError(f"State {log.state_names[logged[0]]} is allowed no action of the log.")
    allowed[stuck] = True  # The log never leaves these states, so nothing is chosen in them.
    return allowed


def is_by_state(allowed: Any) -> bool:
    """Whether allowed actions go by state, and are not one list for all states."""
    if isinstance(allowed, (str, os.PathLike, pd.DataFrame, Mapping, pd.Series)):
        return True
    return _is_mask(allowed)


def _require_table(log: Log, what: str, remedy: str) -> None:
    if log.is_raw:
        raise InputError(
            f"{what} by state need states that repeat, and this log's hardly do. "
            f"{remedy}, or cut the columns into ranges with --bins."
        )


def read_policy(
    source: Any, mdp: MDP, columns: ColumnNames = None, encoding: str | None = None
) -> Floats:
    """Probabilities `[s, a]` from a table of `state, action` and, unless it is 1, `probability`.

    `columns` are the model's own. The table may use those names, or ours.
    """
    chosen = chosen_names(columns)
    preferred = {ours: chosen[ours] for ours in ("state", "action") if ours in chosen}
    wanted = Columns(("state", "action"), ("probability",), preferred, insists=False)
    with naming(source):
        listed = _match(source, wanted, encoding, mdp.state_names, mdp.action_names)
        sheet = listed.sheet
        if not listed.is_matched.all():
            raise sheet.fault(listed.is_matched.argmin(), "the model has no such state or action")
        given = cells.numbers(sheet, ["probability"])[0] if sheet.has("probability") else 1.0
    policy = np.zeros(mdp.R.shape)
    np.add.at(policy, (listed.state, listed.action), given)
    return policy


def _table_of_rewards(given: Mapping[Any, Any] | pd.Series) -> pd.DataFrame:
    """A key is (state, action), or the state's columns and then the action."""
    rows = []
    for key, value in given.items():
        if not isinstance(key, tuple) or len(key) < 2:
            raise InputError(f"Known rewards go by (state, action), and {key!r} is no such pair.")
        rows.append((key[0] if len(key) == 2 else key[:-1], key[-1], value))
    name = "cost" if getattr(given, "name", None) in ("cost", "costs") else "reward"
    return pd.DataFrame(rows, columns=["state", "action", name], dtype=object)


def _table_of_actions(given: Mapping[Any, Any] | pd.Series, log: Log) -> pd.DataFrame:
    rows = []
    for state, value in given.items():
        actions = _several(value, log)
        if not actions:
            raise InputError(f"State {state} is allowed no action. Give it at least one.")
        rows += [(state, action) for action in actions]
    return pd.DataFrame(rows, columns=["state", "action"], dtype=object)


def _several(actions: Any, log: Log) -> list[Any]:
    is_one_tuple = isinstance(actions, tuple) and actions in log.action_names
    is_one = isinstance(actions, str) or not isinstance(actions, Iterable) or is_one_tuple
    return [actions] if is_one else list(actions)


def _is_mask(source: Any) -> bool:
    """Actions of several columns also make a list of two dimensions, but of tuples."""
    if isinstance(source, np.ndarray):
        return source.ndim == 2 and bool(np.isin(source, (0, 1)).all())
    rows = source if isinstance(source, (list, tuple)) else []
    is_nested = bool(rows) and all(isinstance(row, list) for row in rows)
    return is_nested and len(set(map(len, rows))) == 1 and _is_mask(np.array(rows))


def _allowed_by_table(source: Any, log: Log, encoding: str | None = None) -> Bools:
    listed = _read(source, log, encoding, ("state", "action"), optional=("allowed",))
    is_allowed = np.ones(len(listed.state), bool)
    if listed.sheet.has("allowed"):
        is_allowed = cells.flags(listed.sheet, "allowed")
    allowed = np.ones((log.n_states, log.n_actions), bool)
    allowed[listed.state[is_allowed & (listed.state != MISSING)]] = False
    for rows, verdict in ((is_allowed, True), (~is_allowed, False)):
        matched = rows & listed.is_matched
        allowed[listed.state[matched], listed.action[matched]] = verdict
    return allowed


def _allowed_everywhere(source: Any, log: Log) -> Bools:
    names = _several(source, log)
    actions = LabelIndex(log.action_names).numbers(names)
    if (actions == MISSING).any():
        absent = ", ".join(str(names[i]) for i in np.flatnonzero(actions == MISSING))
        _note(log, f"Allowed actions that the log does not have: {absent}.")
    return np.isin(np.arange(log.n_actions), actions)


def _read(
    source: Any,
    log: Log,
    encoding: str | None,
    required: tuple[str, ...],
    optional: tuple[str, ...] = (),
) -> _Listed:
    preferred = {"state": log.state_columns, "action": log.action_columns}
    wanted = Columns(required, optional, preferred, insists=False)
    listed = _match(source, wanted, encoding, log.state_names, log.action_names)
    sheet = listed.sheet
    what = "known rewards" if "reward" in required else "allowed actions"
    for note in sheet.notes:
        _note(log, f"In the {what}: {note}")
    if not listed.is_matched.any():
        raise InputError(
            f"No row of the {what} has a state and an action of the log, "
            f"such as state {log.state_names[0]} and action {log.action_names[0]}."
        )
    if not listed.is_matched.all():
        _note(
            log,
            f"Rows of the {what} whose state or action the log does not have: "
            f"{(~listed.is_matched).sum():,}, first on {sheet.place(listed.is_matched.argmin())}.",
        )
    return listed


def _match(
    source: Any,
    columns: Columns,
    encoding: str | None,
    state_names: Sequence[Any],
    action_names: Sequence[Any],
) -> _Listed:
    if isinstance(source, (str, os.PathLike)):
        source = Path(source).expanduser()
    elif not isinstance(source, pd.DataFrame):
        raise InputError(f"Cannot read a table from a {type(source).__name__}.")
    sheet = read_sheet(source, columns, encoding)

    def numbers(noun: str, names: Sequence[Any]) -> Ints:
        theirs = joint_ids([ids(sheet, [key]) for key in sheet.keys(noun)])
        found = LabelIndex(names).numbers(theirs.names)
        if sheet.separator:
            _refuse_garbled(noun, names, theirs.names, found)
        return found[theirs.codes[0]]

    return _Listed(sheet, numbers("state", state_names), numbers("action", action_names))


def _note(log: Log, text: str) -> None:
    if text not in log.notes:
        log.notes.append(text)


def _refuse_garbled(noun: str, names: Sequence[Any], wanted: list[Any], found: Ints) -> None:
    """If two files were decoded differently, their rows would only seem to be about other names."""
    foreign = [i for i, name in enumerate(wanted) if not str(name).isascii()]
    if not foreign or (found[foreign] != MISSING).any():
        return
    by_outline = {_NOT_ASCII.sub("?", match_key(name)): name for name in names}
    for i in foreign:
        if twin := by_outline.get(_NOT_ASCII.sub("?", match_key(wanted[i]))):
            raise InputError(
                f"The {noun} {wanted[i]!r} matches nothing, but may be {twin!r} in another "
                "encoding. If so, give --encoding or save both files as UTF-8. "
                "If not, delete its rows."
            )


def _by_id(array: Any, log: Log, what: str) -> Any:
    """`array[state id, action id]` for the log's states and actions."""
    if not all(isinstance(name, int) and name >= 0 for name in log.state_names + log.action_names):
        raise InputError(
            f"An array of {what} needs a log whose states and actions are numbered from 0. "
            "Give a table or a dict."
        )
    least_shape = (max(log.state_names) + 1, max(log.action_names) + 1)
    if array.ndim != 2 or (np.array(array.shape) < least_shape).any():
        raise InputError(
            f"The {what} must be an array [state, action] of at least shape {least_shape}, "
            f"not {array.shape}."
        )
    return array[np.ix_(log.state_names, log.action_names)]
