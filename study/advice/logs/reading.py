"""A log as advice needs it: read for an objective, and with any known rewards in place."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from study.core.arrays import Floats
from study.core.errors import InputError
from study.planning.objective import Objective
from study.readers.logs import Log, read_log
from study.readers.side_tables import is_by_state, read_rewards


def read_for(
    objective: Objective,
    source: Any,
    rewards: Any,
    encoding: str | None,
    allowed: Any = None,
    **reading: Any,
) -> Log:
    """`reading` holds options of `read_log`. A `Log` is not read again.

    Known rewards and `allowed` actions that go by state keep the log a table, if it can be one.
    """
    log = read_log(
        source,
        encoding=encoding,
        is_total=objective.kind == "total",
        rewards_optional=rewards is not None,
        prefers_table=rewards is not None or is_by_state(allowed),
        **reading,
    )
    pa.default_memory_pool().release_unused()  # Arrow would keep what parsing needed.
    if log.duration is not None and objective.kind in ("average", "steps"):
        raise InputError(
            "An average, or a total of some steps, goes by rows. Give --per row, or a discount for"
            " each unit of time."
        )
    return log if rewards is None else _with_rewards(log, read_rewards(rewards, log, encoding))


def _with_rewards(log: Log, known: Floats) -> Log:
    """`known[s, a]` is NaN where the logged rewards stand."""
    given = known[log.state, log.action]
    reward = np.where(np.isnan(given), log.reward, given)
    if np.isnan(reward).any():
        row = np.isnan(reward).argmax()
        state = log.state_names[log.state[row]]
        action = log.action_names[log.action[row]]
        raise InputError(
            f"The log has no rewards, and none is given for state {state}, action {action}."
        )
    others = tuple(replace(each, reward=reward) for each in log.other_readings)
    return replace(log, reward=reward, other_readings=others)
