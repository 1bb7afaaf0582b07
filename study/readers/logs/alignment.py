"""Brings each step's state, action and reward onto one row, and drops rows that are no steps."""

from dataclasses import replace

import numpy as np

from study.core.arrays import Bools
from study.core.errors import InputError
from study.readers.logs.evidence import means_differ
from study.readers.logs.rows import CodedRows, Where
from study.readers.sheets.labels import MISSING, id_text, state_keys
from study.readers.sheets.sheet import Sheet

_NEARLY_ALL = 0.9
_INSPECTED_RESETS = 1000
_FEWEST_RESETS = 10
_REWARD_READINGS = (
    "If a row holds the reward of the action in the row before it, give --reward-is previous. "
    "If it holds that of its own action, {}, give --reward-is own"
)


def without_resets(rows: CodedRows, sheet: Sheet, where: Where | None) -> CodedRows:
    """After each end, a vector environment logs a row in which it only resets.

    That row stands in the final state, pays nothing, and leads to a start as no real step does.
    """
    is_flagged = rows.terminated | rows.timed_out
    follows_end = np.append(False, is_flagged[:-1])
    is_idle = follows_end & ~is_flagged & (rows.reward == 0)
    if is_idle.sum() <= _NEARLY_ALL * follows_end.sum():
        return rows
    are_resets = (
        _lead_to_starts(rows, is_idle, sheet) if where is None else _jump(rows, is_idle, where)
    )
    if not are_resets:
        return rows
    sheet.notes.append(f"Rows in which the environment only reset were dropped: {is_idle.sum():,}.")
    return rows.taken(~is_idle)


def _jump(rows: CodedRows, is_idle: Bools, where: Where) -> bool:
    """Whether raw states jump after the idle rows, where they would usually jump before them."""
    idle = np.flatnonzero(is_idle[:-1])[:_INSPECTED_RESETS]
    if len(idle) < _FEWEST_RESETS:
        return False
    before, at, after = np.split(
        where(rows.position[np.concatenate([idle - 1, idle, idle + 1])]), 3
    )
    into, out = np.abs(at - before).mean(axis=0), np.abs(after - at).mean(axis=0)
    return bool((out > 2 * into + 0.05).any() and not (into > 2 * out + 0.05).any())


def _lead_to_starts(rows: CodedRows, is_idle: Bools, sheet: Sheet) -> bool:
    successor = np.roll(rows.state, -1) if rows.successor is None else rows.successor
    starts = rows.state[rows.is_first & ~is_idle]
    if np.isin(successor[is_idle], starts).sum() <= np.isin(rows.state[is_idle], starts).sum():
        return False
    if rows.successor is None:
        return not np.isin(rows.state[is_idle], rows.state[~is_idle]).any()
    move = rows.pair * (successor.max() + 1) + successor
    is_usual = np.isin(move[is_idle], move[~is_idle & (rows.reward == 0)])
    return is_usual.mean() < _NEARLY_ALL and _stand_in_final_states(rows, is_idle, sheet)


def _stand_in_final_states(rows: CodedRows, is_idle: Bools, sheet: Sheet) -> bool:
    """The cells are compared, because the next state of an ending row has no number."""
    idle = np.flatnonzero(is_idle)[:_INSPECTED_RESETS]
    agree = [
        sheet.frame[state].iloc[rows.position[idle]].map(id_text).to_numpy()
        == sheet.frame[following].iloc[rows.position[idle - 1]].map(id_text).to_numpy()
        for state, following in state_keys(sheet)
    ]
    return bool(np.all(agree, axis=0).mean() > _NEARLY_ALL)


def with_states_before(rows: CodedRows, sheet: Sheet, state_is: str | None) -> CodedRows:
    """Moves each action and reward up a row, if a row holds the state after its action."""
    if rows.successor is not None:
        if state_is == "after":
            raise InputError("The log has next states, so leave out --state-is after.")
        return rows
    opens = rows.is_first & ~rows.is_last
    is_bare = opens & ~rows.is_step
    if state_is is None and rows.is_step.any() and is_bare.sum() > _NEARLY_ALL * opens.sum():
        raise sheet.fault(
            rows.position[is_bare.argmax()],
            "an episode starts with no action. If each row holds the state after its action, give "
            "--state-is after. If it holds the state before its action, and the first actions are "
            "missing, give --state-is before",
        )
    if state_is != "after":
        return _with_closing_rows(rows)
    if n_lost := int((rows.is_first & rows.is_step).sum()):
        sheet.notes.append(f"First actions, whose states are not known, were dropped: {n_lost:,}.")
    moved = replace(
        rows, action=np.roll(rows.action, -1), action_position=np.roll(rows.position, -1)
    )
    return _with_rewards_moved_up(moved)


def _with_closing_rows(rows: CodedRows) -> CodedRows:
    """A last row that pays is a step whose action is missing, if other actions are missing too."""
    is_closing = ~rows.is_step & rows.is_last & ~rows.is_first
    if is_closing.sum() <= _NEARLY_ALL * (~rows.is_step).sum():
        is_closing &= np.nan_to_num(rows.reward) == 0
    return replace(rows, is_closing=is_closing)


def _with_rewards_moved_up(rows: CodedRows) -> CodedRows:
    """No reward is left for the last rows, so they only say where the rows before them led."""
    return replace(
        rows,
        action=np.where(rows.is_last, MISSING, rows.action),
        reward=np.where(rows.is_last, np.nan, np.roll(rows.reward, -1)),
        reward_position=np.roll(rows.reward_position, -1),
        is_closing=rows.is_last & ~rows.is_first,
    )


def with_own_rewards(rows: CodedRows, sheet: Sheet, reward_is: str | None) -> CodedRows:
    """Gives each step the reward of its own action, and refuses a step that has none."""
    if not sheet.payments or not rows.is_step.any():
        return rows
    name = sheet.payments[0]
    if reward_is == "previous":
        rows = _with_rewards_moved_up(rows)
    is_blank = np.isnan(rows.reward)
    paid = np.nan_to_num(rows.reward)
    is_inner = rows.is_step & ~rows.is_last
    may_be_blank = np.roll(rows.is_closing & ~is_blank, -1)
    if is_inner.any() and not paid[is_inner].any():  # The only reward is at the end.
        may_be_blank |= rows.timed_out | (is_inner & ~np.roll(rows.is_closing, -1))
    elif reward_is is None:
        _ask_whose_reward(rows, sheet, name)
    elif reward_is == "own":
        may_be_blank |= rows.is_first
    if (is_lacking := rows.is_step & is_blank & ~may_be_blank).any():
        raise sheet.fault(
            rows.reward_position[is_lacking.argmax()],
            f"the {name} is empty. Write 0 if there was none. If it is not known, fill in the worst"
            " that it could be, since leaving such rows out can fake a gain",
        )
    return replace(rows, reward=paid + np.roll(paid * rows.is_closing, -1))


def _ask_whose_reward(rows: CodedRows, sheet: Sheet, name: str) -> None:
    """Rewards that come a row late leave the first row unpaid, and pay a closing row."""
    is_unpaid = np.nan_to_num(rows.reward) == 0
    if (is_late := rows.is_closing & ~is_unpaid).any():
        row = rows.position[is_late.argmax()]
        readings = _REWARD_READINGS.format("and this one is a final payment")
        hint = ". If this is a row of totals, delete it" if row == len(sheet.frame) - 1 else ""
        raise sheet.fault(row, f"there is a {name}, but the action is empty. {readings}{hint}")
    opens = rows.is_first & rows.is_step & ~rows.is_last
    if not opens.any() or not is_unpaid[opens].all():
        return
    is_blank = np.isnan(rows.reward)
    are_blank = is_blank[opens].all() and is_blank[rows.is_step & ~opens].mean() < 1 - _NEARLY_ALL
    if are_blank or (
        not is_blank[opens].any() and means_differ(1.0 * is_unpaid, opens, rows.stratum)
    ):
        readings = _REWARD_READINGS.format("and first steps pay nothing")
        raise sheet.fault(
            rows.position[opens.argmax()],
            f"an episode starts with no {name}, as all do. {readings}",
        )
