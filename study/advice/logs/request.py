"""What `recommend` is asked for, whatever the kind of log."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from study.advice.judge.result import Judgement
from study.advice.logs.choosing import Progress
from study.advice.logs.result import Recommendation
from study.core.arrays import Bools
from study.planning.objective import Objective
from study.readers.logs import Log

LONGEST_MEMORY = 3
Judged = tuple[Recommendation, Callable[[Log], Judgement]]
"""With the means to judge its policy under another reading of the log."""


@dataclass(frozen=True)
class Request:
    """`readings` are those of the log that a verdict must hold under. `allowed` is `[s, a]`."""

    readings: list[Log]
    objective: Objective
    allowed: Bools
    is_randomised: bool
    regressor: Any
    seed: int
    progress: Progress
