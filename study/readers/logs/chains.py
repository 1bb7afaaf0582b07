"""Links each row of a log to its next state, and finds where the chain of rows breaks."""

from dataclasses import dataclass

import numpy as np

from study.core.arrays import Bools, Ints
from study.core.errors import InputError
from study.readers.logs.log import OFTEN, UNKNOWN
from study.readers.logs.rows import CodedRows

_LEAST_AGREEMENT = 0.4
"""Cohen's κ between a move's next state and the state of the row after it. It is about 0 for loose
transitions, and 1 - 1/L ≥ 0.5 for unmarked episodes of L ≥ 2 steps."""
_FEWEST_ROWS_PER_RUN = 3
"""With this many rows for each state, and no state ever returned to, the rows look sorted."""


@dataclass(frozen=True)
class Chains:
    """One element for each row, even if it is no step. See `Log` for `step` and `is_ordered`.

    Attributes:
        successor: `UNKNOWN` where the log does not show it.
        begins: The row does not carry on from a step in the row before it.
        is_final: The last step of an episode, where no column says whether that is an end or a cut.
        is_stuck: The step leads to a state that is often reached and never left.
    """

    successor: Ints
    begins: Bools
    step: Ints
    is_final: Bools
    is_stuck: Bools
    is_ordered: bool


def link(rows: CodedRows, has_episodes: bool, empty_state: int | None) -> Chains:
    """`empty_state` is the number of the state whose cells are all empty."""
    following = np.where(rows.is_last | (rows.stride > 1), UNKNOWN, np.roll(rows.state, -1))
    successor = following
    is_last = rows.is_last
    if rows.successor is not None:
        # Shifting a column within each episode leaves an empty next state in each last row.
        is_empty = (rows.successor == empty_state) & (following != empty_state)
        successor = np.where(is_empty, UNKNOWN, rows.successor)
        is_last = is_last if has_episodes else is_empty

    is_flagged = rows.terminated | rows.timed_out
    goes_on = rows.is_step & ~rows.on_last_step(is_flagged) & (successor != UNKNOWN)
    n_reached = np.bincount(
        successor[goes_on], minlength=max(rows.state.max(), successor.max()) + 1
    )
    n_reached[rows.state[rows.is_step]] = 0
    is_stuck = goes_on & (n_reached[successor] >= OFTEN)

    may_continue = goes_on & (following != UNKNOWN) & ~is_stuck
    continues = may_continue & (successor == following)
    is_ordered = _are_trajectories(rows.state, successor, may_continue, continues)
    continues &= is_ordered
    # Within an episode that the log names, a break in the chain is a gap and no fresh start.
    is_break = (following != UNKNOWN) & rows.is_step & (successor != following)
    restarts = rows.is_last | (is_break & (is_stuck | (not has_episodes))) | (not is_ordered)
    elapsed = np.cumsum(rows.stride) - rows.stride
    return Chains(
        successor=successor,
        begins=~np.roll(continues, 1),  # The very last row never continues.
        step=elapsed - np.maximum.accumulate(elapsed * np.roll(restarts, 1)),
        is_final=rows.on_last_step(is_last & ~is_flagged & (is_ordered | (successor == UNKNOWN))),
        is_stuck=is_stuck,
        is_ordered=is_ordered,
    )


def check_one_sequence(rows: CodedRows, notes: list[str]) -> None:
    """Without next states or episodes, all rests on the order of the rows."""
    remedy = (
        "give --column episode=NAME or --column next_state=NAME. "
        "If each row is a decision of its own, as in a bandit log, give --endings always."
    )
    n_runs = 1 + np.count_nonzero(np.diff(rows.state))
    n_states = np.count_nonzero(np.bincount(rows.state))
    if 1 < n_runs == n_states <= len(rows.state) / _FEWEST_ROWS_PER_RUN:
        raise InputError(
            "There is no column next_state, and the rows are grouped by state, so the row below "
            f"is hardly the next step. To say what is, {remedy}"
        )
    if not rows.is_last[:-1].any():
        notes.append(
            "No column gives next states or episodes, so the rows were read as one trajectory. "
            f"If they are not, {remedy}"
        )


def _are_trajectories(state: Ints, successor: Ints, may_continue: Bools, continues: Bools) -> bool:
    """Only moves count: rows that stay put seem to continue when they are sorted by state too."""
    if (continues == may_continue).all():
        return True
    moves = may_continue & (successor != state)
    if not moves.any():
        return False
    frequency = np.bincount(state, minlength=successor.max() + 1) / len(state)
    by_chance = frequency[successor[moves]].mean()
    return bool(continues[moves].mean() - by_chance > _LEAST_AGREEMENT * (1 - by_chance))
