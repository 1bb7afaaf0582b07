"""From a source to a `Log`."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from study.core.arrays import Bools, Floats, Ints
from study.core.errors import InputError, unknown
from study.core.limits import MAX_PAIRS, require_count
from study.readers.files import naming
from study.readers.formats import TABLE_FORMATS, format_of, in_words
from study.readers.layout import ColumnNames
from study.readers.logs import alignment, arrays, features, last_rows, leaks, roles
from study.readers.logs.bins import Bins, bin_rules
from study.readers.logs.chains import Chains, check_one_sequence, link
from study.readers.logs.durations import PER, timed
from study.readers.logs.labelling import Labeller, RarelyRepeatedError, holds_amounts
from study.readers.logs.log import UNKNOWN, Log, Timeline
from study.readers.logs.observations import Observations, are_rarely_repeated
from study.readers.logs.order import Order, time_order
from study.readers.logs.propensities import propensities
from study.readers.logs.rows import CodedRows
from study.readers.sheets import cells, read_sheet
from study.readers.sheets.columns import CANDIDATE, Columns
from study.readers.sheets.labels import MISSING, Ids, id_text
from study.readers.sheets.sheet import Sheet


def read_log(
    source: Any,
    *,
    columns: ColumnNames = None,
    bins: Bins = None,
    encoding: str | None = None,
    endings: str | None = None,
    per: str | None = None,
    state_is: str | None = None,
    reward_is: str | None = None,
    propensity_of: Any = None,
    is_total: bool = False,
    rewards_optional: bool = False,
    prefers_table: bool = False,
) -> Log:
    """Read a log with one row for each step.

    Args:
        source: A table file or a DataFrame; a dict or an `.npz` file of arrays; or a Minari data
            set or its folder.
        columns: From our name for a column to the user's, or to several. With no state, every
            other column is taken. `before` and `after` say which are known before the action.
        bins: A number of bins, or a dict from a column to a number of bins or to their edges.
        encoding: That of a text file. By default it is detected.
        endings: Which unmarked last rows are real ends: all (`end`), none (`cut`), or those before
            the limit of length or time (`early`). With `always`, every row is an end. If it is
            not given, the log comes with its `other_readings`.
        per: What the discount applies to: a `row`, a length of time such as a `day`, or a `unit`
            of a column of numbers.
        state_is: A row holds the state `before` its action, or `after` it.
        reward_is: A row holds the reward of its `own` action, or of the `previous` one.
        propensity_of: Logged probabilities are those of the action `taken`, or of this action.
        is_total: The objective is the total reward.
        rewards_optional: The log may lack rewards.
        prefers_table: The log is raw only if it can be no table, as when `bins` are given.

    With no next state, each row leads to the state of the one after it.

    >>> log = read_log(
    ...     {"stay": [7, 7, 7, 8], "level": [2, 1, 2, 1], "action": list("abab"), "cost": [1] * 4},
    ...     columns={"episode": "stay", "state": "level"},
    ...     endings="end",
    ... )
    >>> log.state.tolist(), log.successor.tolist(), log.first_rows.tolist()
    ([1, 0, 1, 0], [0, 1, 2, 2], [0, 3])
    """
    if isinstance(source, Log):
        return source
    _check_choice("endings", endings, last_rows.ENDINGS)
    _check_choice("per", per, PER)
    _check_choice("state-is", state_is, ("before", "after"))
    _check_choice("reward-is", reward_is, ("own", "previous"))
    rules = bin_rules(bins)
    wanted = roles.log_columns(columns, rewards_optional)
    with naming(source):
        sheet = _sheet(source, wanted, encoding)
        roles.refuse_wide(sheet)
        if is_taken := sheet.keys("state")[0].startswith(CANDIDATE):
            sheet = features.with_state(sheet, wanted.chosen)
        unused, later = roles.unused_and_later(sheet)
        if not (is_taken or rules or prefers_table or "state" in wanted.chosen):
            features.ask_about_state(sheet, unused)
        is_bandit = endings == "always" or (endings is None and roles.has_bandit_names(sheet))
        terminated = _terminations(sheet) | is_bandit
        timed_out = (cells.flags(sheet, "truncated") | cells.flags(sheet, "done")) & ~terminated
        labeller = Labeller(sheet, rules)
        states, raw = _states(labeller, ~terminated, is_taken, prefers_table or bool(rules))
        actions = labeller.actions(is_raw=raw is not None)
        where = None if raw is None else raw.coordinates
        order = time_order(sheet, wanted.chosen, terminated | timed_out)
        rows = _coded(sheet, order, states, actions, terminated, timed_out, raw is not None)
        # The rows hold the codes now, and a second copy would raise the peak of memory.
        states, actions = replace(states, codes=[]), replace(actions, codes=[])
        pa.default_memory_pool().release_unused()
        if rows.successor is None and not order.has_episodes and not rows.is_last.all():
            if "episode" not in wanted.chosen:
                taken = sheet.names("state") if is_taken else ()
                roles.ask_about_ids(rows, sheet, unused + taken, where)
            check_one_sequence(rows, sheet.notes)

        rows = alignment.without_resets(rows, sheet, where)
        rows = alignment.with_states_before(rows, sheet, state_is)
        rows = alignment.with_own_rewards(rows, sheet, reward_is)
        rows, duration = timed(rows, order, sheet, per, is_total)
        if not rows.is_step.any():
            raise InputError("No row has an action.")
        chains = link(rows, order.has_episodes, raw.empty if raw else labeller.empty_state(states))
        log = _log(rows, chains, order, states.names, actions.names, sheet)
        if raw is not None:
            log = _with_observations(log, rows, chains, raw.table)
        propensity = None
        # The probability of one dose, say, is not that of its bin.
        if sheet.has("propensity") and labeller.edges.keys().isdisjoint(log.action_columns):
            positions = rows.action_position[rows.is_step]
            propensity = propensities(sheet, positions, log, propensity_of)
        log = replace(
            log,
            duration=None if duration is None else duration[rows.is_step],
            propensity=propensity,
            unused_columns=unused + (sheet.names("step") if order.time is None else ()),
            later_columns=later,
            edges=labeller.edges,
            name=str(source) if isinstance(source, (str, os.PathLike)) else log.name,
        )
        if is_bandit:
            note = "Each row was read as a decision of its own, after which nothing is earned."
            log = replace(log, endings="end", notes=[*log.notes, note])
        else:
            is_marked = any(map(sheet.has, roles.MARKS))
            readings = last_rows.readings(rows, chains, endings, is_marked, is_total)
            log = _with_readings(log, {name: ends[rows.is_step] for name, ends in readings.items()})
        if is_taken:
            leaks.ask_about_leaks(log, sheet.names("before"))
        return log


def _check_choice(option: str, given: str | None, choices: tuple[str, ...]) -> None:
    if given is not None and given not in choices:
        raise unknown(f"value of --{option},", given, choices)


def _sheet(source: Any, columns: Columns, encoding: str | None) -> Sheet:
    if isinstance(source, pd.DataFrame):
        return read_sheet(source, columns)
    if isinstance(source, Mapping):
        return arrays.from_arrays(source, columns)
    if hasattr(source, "iterate_episodes"):
        return arrays.from_minari(source, columns)
    if isinstance(source, (str, os.PathLike)):
        path = Path(source).expanduser()
        if path.is_dir():
            return arrays.from_minari(arrays.open_minari(path), columns)
        if path.suffix.lower() == ".npz":
            return arrays.read_npz(path, columns)
        if format_of(path) in TABLE_FORMATS:
            return read_sheet(path, columns, encoding)
    raise InputError(
        f"A log is a {in_words(TABLE_FORMATS)} file, a DataFrame, a dict or .npz file of arrays, "
        "or a Minari data set."
    )


def _states(
    labeller: Labeller, is_needed: Bools, is_taken: bool, prefers_table: bool
) -> tuple[Ids, Observations | None]:
    """The numbered states, and the raw columns if the states repeat too little for a table."""
    sheet = labeller.sheet
    if prefers_table or not are_rarely_repeated(sheet, is_taken):
        n_notes = len(sheet.notes)
        try:
            return labeller.states(is_needed), None
        except RarelyRepeatedError:
            first, *others = sheet.keys("state")
            if labeller.bins_state or not (others or holds_amounts(sheet, first)):
                raise
            del sheet.notes[n_notes:]
    raw = Observations.of(sheet)
    return Ids(raw.codes, ["any"]), raw


def _terminations(sheet: Sheet) -> Bools:
    if sheet.has("not_terminal") and not sheet.has("terminated"):
        return ~cells.flags(sheet, "not_terminal") & ~cells.flags(sheet, "truncated")
    return cells.terminations(sheet)


def _rewards(sheet: Sheet) -> Floats:
    """NaN where no payment is given."""
    if not sheet.payments:
        return np.full(len(sheet.frame), np.nan)
    is_given = ~np.all([cells.is_missing(sheet, name) for name in sheet.payments], axis=0)
    return sheet.net([cells.numbers_where(sheet, name, is_given) for name in sheet.payments])


def _coded(
    sheet: Sheet,
    order: Order,
    states: Ids,
    actions: Ids,
    terminated: Bools,
    timed_out: Bools,
    is_raw: bool,
) -> CodedRows:
    in_turn = slice(None) if order.rows is None else order.rows
    position = np.arange(len(terminated))[in_turn]
    action, reward = actions.codes[0][in_turn], _rewards(sheet)[in_turn]
    is_last = order.is_last | (terminated | timed_out)[in_turn]
    is_bare = action == MISSING
    has_only_order = not (order.has_episodes or sheet.has("next_state") or is_last[:-1].any())
    if has_only_order and np.isnan(reward[is_bare]).all():
        # Rows that hold only a state stand between the episodes, at their starts or their ends.
        is_last = is_last | (np.roll(is_bare, -1) if is_bare[0] else is_bare)
    return CodedRows(
        position=position,
        action_position=position,
        reward_position=position,
        state=states.codes[0][in_turn],
        action=action,
        reward=reward,
        successor=states.codes[1][in_turn] if sheet.has("next_state") else None,
        terminated=terminated[in_turn],
        timed_out=timed_out[in_turn],
        is_last=is_last,
        is_closing=np.zeros_like(is_last),
        stride=order.stride,
        unit=order.episode,
        time=order.time,
        is_raw=is_raw,
    )


def _log(
    rows: CodedRows,
    chains: Chains,
    order: Order,
    state_names: list[Any],
    action_names: list[Any],
    sheet: Sheet,
) -> Log:
    """With only the marked ends. States and actions that no step uses lose their numbers."""
    if n_dropped := int((~rows.is_step & ~rows.is_closing).sum()):
        sheet.notes.append(f"Rows whose action is missing were dropped: {n_dropped:,}.")
    kept = slice(None) if rows.is_step.all() else rows.is_step
    ends, successor = rows.on_last_step(rows.terminated)[kept], chains.successor[kept]
    is_reached = ~ends & (successor != UNKNOWN)
    state = rows.state[kept]
    if rows.is_raw:
        state = successor = np.zeros_like(state)
    state_number, state_names = _renumbered(state_names, state, successor[is_reached])
    action_number, action_names = _renumbered(action_names, rows.action[kept])
    require_count(len(state_names) * len(action_names), MAX_PAIRS, "state-action pairs")
    successor = np.where(is_reached, state_number[successor], UNKNOWN)
    successor[ends] = len(state_names)
    unit = (np.cumsum(chains.step == 0) if rows.unit is None else rows.unit)[kept]
    counts_steps = not order.is_dated and np.array_equal(rows.time, chains.step)  # type: ignore[arg-type]
    return Log(
        state=state_number[state],
        action=action_number[rows.action[kept]],
        reward=rows.reward[kept],
        successor=successor,
        episode=np.cumsum(chains.begins[kept]) - 1,
        unit=np.cumsum(np.diff(unit, prepend=unit[0]) != 0),
        step=chains.step[kept],
        state_names=state_names,
        action_names=action_names,
        state_columns=sheet.names("state"),
        action_columns=sheet.names("action"),
        is_cost=sheet.is_cost,
        is_ordered=chains.is_ordered,
        notes=sheet.notes,
        time=None if rows.time is None or counts_steps else rows.time[kept],
        is_dated=order.is_dated,
        timeline=_timeline(sheet, rows.position[rows.is_first]),
        source=replace(sheet, frame=sheet.frame.iloc[:0], raw=_aligned_cells(rows, sheet)),
        source_row=sheet.frame.index.to_numpy()[rows.position[kept]],
    )


def _with_observations(log: Log, rows: CodedRows, chains: Chains, table: pd.DataFrame) -> Log:
    following = np.roll(rows.position, -1)
    if rows.successor is not None:  # The table's second half holds the next states.
        following = np.where(np.roll(chains.begins, -1), len(table) // 2 + rows.position, following)
    own, following = rows.position[rows.is_step], following[rows.is_step]
    place = np.full(len(table), UNKNOWN)
    place[own] = np.arange(len(own))
    further = following[(log.successor == 0) & (place[following] == UNKNOWN)]
    place[further] = len(own) + np.arange(len(further))
    observations = table.iloc[np.append(own, further)].reset_index(drop=True)
    return replace(log, is_raw=True, observations=observations, leads_to=place[following])


def _aligned_cells(rows: CodedRows, sheet: Sheet) -> pd.DataFrame:
    """The user's cells, in which actions and rewards have moved up as their numbers have."""
    if (rows.reward_position == rows.position).all():
        return sheet.raw
    origins = dict.fromkeys(roles.OF_THE_ACTION, rows.action_position)
    origins |= dict.fromkeys(sheet.payments, rows.reward_position)
    by_name = {name: origin for role, origin in origins.items() for name in sheet.names(role)}
    lines = sheet.frame.index
    columns = [
        column.loc[lines[by_name.get(str(name).strip(), rows.position)]].set_axis(
            lines[rows.position]
        )
        for name, column in sheet.raw.items()
    ]
    return pd.concat(columns, axis=1)


def _with_readings(log: Log, readings: dict[str, Bools]) -> Log:
    first, *others = [_read_as(log, name, ends) for name, ends in readings.items()] or [log]
    if all((each.successor == UNKNOWN).all() for each in (first, *others)):
        raise InputError(
            "No row has a next state. Name its column with --column next_state=NAME, "
            "or mark the rows that end an episode in a column named terminated."
        )
    return replace(first, other_readings=tuple(others))


def _read_as(log: Log, endings: str, ends: Bools) -> Log:
    successor = np.where(ends, log.n_states, log.successor)
    notes = [*log.notes, last_rows.note_on(endings, ends)]
    return replace(log, successor=successor, endings=endings, notes=notes)


def _timeline(sheet: Sheet, first_rows: Ints) -> Timeline:
    """The step column counts steps if every episode starts at 0, or every one at 1."""
    first_step: int | None = 0
    if sheet.has("step"):
        starts = {
            id_text(cell) for cell in sheet.frame[sheet.keys("step")[0]].iloc[first_rows].unique()
        }
        is_counter = sheet.keys("step") == ["step"] and starts in ({"0"}, {"1"})
        first_step = int(starts.pop()) if is_counter else None
    return Timeline(
        episode=sheet.names("episode") or Timeline.episode,
        step=sheet.names("step") or Timeline.step,
        ends=sum(map(sheet.names, Timeline.ends), ()),
        first_step=first_step,
    )


def _renumbered(names: list[Any], *codes: Ints) -> tuple[Ints, list[Any]]:
    """The new number of each name, and the names that some code uses."""
    is_used = np.zeros(len(names), bool)
    for column in codes:
        is_used[column] = True
    return np.cumsum(is_used) - 1, [names[i] for i in np.flatnonzero(is_used)]
