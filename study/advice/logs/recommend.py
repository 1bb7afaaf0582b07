"""From a log to a decision."""

from dataclasses import replace
from typing import Any

import numpy as np

from study.advice.fitted.recommending import from_raw_columns
from study.advice.fitted.regressors import checked_regressor
from study.advice.judge.readings import agreed, readings_of
from study.advice.logs.choosing import Progress
from study.advice.logs.from_table import from_table
from study.advice.logs.reading import read_for
from study.advice.logs.request import Request
from study.advice.logs.result import Recommendation
from study.core.validation import check_count
from study.planning.objective import Objective
from study.readers.side_tables import read_allowed


def recommend_discount(
    log: Any,
    discount: Any = None,
    seed: int = 0,
    *,
    average: bool = False,
    steps: int | None = None,
    rewards: Any = None,
    allowed: Any = None,
    randomised: bool = False,
    regressor: Any = None,
    encoding: str | None = None,
    progress: Progress | None = None,
    **reading: Any,
) -> Recommendation:
    """A policy from logged steps, and whether it beats the behaviour that made them.

    Args:
        log: A table's file, a DataFrame, arrays or a Minari data set.
        discount: The objective. 0.99 by default, and 1 for the total reward until the end.
        seed: For dealing episodes into folds, and for the test of the state.
        average, steps: In place of a discount, the average reward or the total of so many steps.
        rewards: Known rewards of pairs, which replace the logged ones.
        allowed: The actions that the policy may take in each state.
        randomised: Chance alone chose the logged actions, given the state.
        regressor: For raw columns, a scikit-learn regressor to plan with.
        encoding: That of the text files, such as "cp1251". By default it is detected.
        progress: Is called with the parts of the work that are done, and with their number.
        reading: Options of `read_log`, such as `columns`, `bins` and `endings`.

    >>> import pandas as pd
    >>> log = pd.DataFrame({"action": ["wait", "treat"] * 150, "reward": [0, 1, 1, 1] * 75})
    >>> log = log.assign(state="ill", next_state="home", terminated=True)
    >>> found = study.recommend_discount(log, discount=1)
    >>> found.verdict, found.policy["ill"], round(found.logged_value, 2), round(found.value, 2)
    ('better', 'treat', 0.75, 1.0)
    """
    objective = Objective.of(discount, average, steps)
    log = read_for(objective, log, rewards, encoding, allowed, **reading)
    if allowed is None:
        allowed = np.ones((log.n_states, log.n_actions), bool)
    else:
        allowed = read_allowed(allowed, log, encoding)
    readings = readings_of(log, objective)
    request = Request(
        readings=readings,
        objective=objective,
        allowed=allowed,
        is_randomised=randomised,
        regressor=checked_regressor(regressor),
        seed=check_count(seed, "seed", least=0),
        progress=progress or (lambda done, total: None),
    )
    learn = from_raw_columns if log.is_raw else from_table
    found = agreed(readings, (learn(reading, request) for reading in readings))
    is_idle = regressor is not None and not log.is_raw
    return replace(
        found,
        policy=replace(found.policy, is_unproven=found.verdict != "better"),
        notes=found.notes + ["The states repeat, so no regressor was needed."] * is_idle,
        _subject=log.subject,
    )
