"""A policy that scores the actions by a regression on a row's raw columns."""

from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import softmax

from study.core.arrays import Bools, Floats, Ints
from study.core.errors import InputError
from study.core.wording import listed
from study.policies.basis import Basis, chunks
from study.policies.encoding import Column, column_from_json, with_history
from study.policies.policy import Arrays, Policy
from study.policies.rows import UserRows
from study.policies.vocabulary import Vocabulary
from study.readers.logs.log import Timeline
from study.readers.sheets.labels import MISSING

_RARE = 0.015
_RARE_OF_EVEN = 0.2
"""An action lacks support below that chance, and below this share of an even chance too."""


def is_supported(chances: Floats, allowed: Bools) -> Bools:
    """From the behaviour policy's `chances[action, row]`. Each row keeps an allowed action."""
    chances = np.where(allowed[:, None], chances, -1)
    return chances >= np.minimum(min(_RARE, _RARE_OF_EVEN / len(chances)), chances.max(axis=0))


@dataclass(frozen=True, eq=False)
class Plan:
    """The best of the supported actions, for encoded `inputs[input, row]`.

    Attributes:
        scores: `[steps left - 1, action, feature]`. The last stands for any more steps.
        behaviour: `[action, feature]`, the logits of the behaviour policy.
        least_likeness: A row that is less like every landmark is far from the log.
    """

    basis: Basis
    scores: Floats
    behaviour: Floats
    allowed: Bools
    least_likeness: float

    def actions(self, inputs: Floats, steps_left: Ints | None = None) -> Ints:
        """`MISSING` in rows that are far from the log."""
        chosen = np.empty(inputs.shape[1], int)
        for rows in chunks(len(chosen)):
            features = self.basis.features(inputs[:, rows])
            if steps_left is None:
                scores = self.scores[-1] @ features
            else:
                stages = steps_left[rows].clip(1, len(self.scores)) - 1
                scores = np.empty((len(self.allowed), len(stages)))
                for stage in np.unique(stages):
                    scores[:, stages == stage] = self.scores[stage] @ features[:, stages == stage]
            is_open = is_supported(softmax(self.behaviour @ features, axis=0), self.allowed)
            is_near = features[self.basis.kernel_rows].max(axis=0) >= self.least_likeness
            chosen[rows] = np.where(is_near, np.where(is_open, scores, -np.inf).argmax(0), MISSING)
        return chosen

    def used(self, n_columns: int) -> tuple[Ints, Ints]:
        """For each input that it uses, how many rows back it lies and which column it is.

        The column after the last is the action.
        """
        lags, columns = np.divmod(self.basis.inputs + 1, n_columns + 1)
        return lags, np.where(lags > 0, columns, columns - 1)

    def arrays(self) -> dict[str, np.ndarray]:
        own = {name: np.asarray(each) for name, each in vars(self).items() if name != "basis"}
        return own | self.basis.arrays()

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Plan":
        weights = arrays["scores"], arrays["behaviour"], arrays["allowed"]
        return cls(Basis.from_arrays(arrays), *weights, float(arrays["least_likeness"]))


@dataclass(frozen=True, eq=False, repr=False)
class FittedPolicy(Policy):
    """It has no advice for a row that is far from its log, or that lacks all its `columns`.

    Attributes:
        encodings: Of each of the log's raw columns.
        plan_alone: If `plan` needs earlier rows, one for a table that has no episodes.
        steps: The objective's number of steps, if it has one. Later steps get no advice.
        is_unproven, learnt_from: As for a `TablePolicy`.
    """

    kind = "fitted"
    encodings: list[Column]
    actions: Vocabulary
    plan: Plan
    timeline: Timeline
    steps: int | None = None
    plan_alone: Plan | None = None
    is_unproven: bool = False
    learnt_from: str = ""

    @property
    def columns(self) -> tuple[str, ...]:
        plans = filter(None, [self.plan, self.plan_alone])
        return tuple(dict.fromkeys(self.encodings[i].name for p in plans for i in self._needed(p)))

    @property
    def memory(self) -> int:
        """How many of an episode's latest rows it looks at."""
        return 1 + int(self.plan.used(len(self.encodings))[0].max())

    def __call__(self, rows: Any, rng: Any = None) -> pd.Series:
        table = UserRows(rows)
        return pd.Series(self.actions.named(self._chosen(table)), table.index, name="action")

    def _chosen(self, rows: UserRows) -> Ints:
        if not len(rows):
            return np.zeros(0, int)
        plan, memory = self.plan, self.memory
        action = previous = np.full(len(rows), MISSING)
        if memory > 1 and not (rows.has(*self.timeline.episode) or rows.has(*self.timeline.step)):
            if self.plan_alone is None:
                raise InputError(
                    f"The policy looks at the last {memory} rows of an episode. Give it those rows"
                    f" with their actions, and the column {listed(self.timeline.episode)}."
                )
            plan, memory = self.plan_alone, 1
        elif memory > 1:
            previous = rows.previous(self.timeline)
            if (previous >= 0).any() and len(self.encodings) in plan.used(len(self.encodings))[1]:
                action = self.actions.numbers(rows)
        now = [np.zeros(len(rows), np.float32)] * len(self.encodings)
        is_far, is_empty = np.zeros(len(rows), bool), np.ones(len(rows), bool)
        for i in self._needed(plan):
            values = self.encodings[i].values(rows)
            now[i] = self.encodings[i].encoded(values).astype(np.float32)
            is_far |= self.encodings[i].is_far(values)
            is_empty &= np.isnan(values)
        inputs = np.array(with_history(now, action, previous, memory))
        steps_left = None
        if self.steps:
            steps_left = self.steps - rows.steps(self.timeline)
            is_far |= (steps_left < 1) | (steps_left > self.steps)
        return np.where(is_far | is_empty, MISSING, plan.actions(inputs, steps_left))

    def _needed(self, plan: Plan) -> list[int]:
        columns = dict.fromkeys(plan.used(len(self.encodings))[1].tolist())
        return [i for i in columns if i < len(self.encodings)]

    def __repr__(self) -> str:
        kind = "Unproven guess" if self.is_unproven else "Policy"
        return f"<{kind} by {listed(self.columns, 10)}>"

    def to_json(self) -> dict[str, Any]:
        actions = self.actions.to_json()["labels"]
        return {"columns": list(self.columns), "actions": actions, "memory": self.memory}

    def contents(self) -> tuple[dict[str, Any], Arrays]:
        settings = {
            "encodings": [asdict(each) for each in self.encodings],
            "actions": self.actions.to_json(),
            "timeline": asdict(self.timeline),
            "steps": self.steps,
            "is_unproven": self.is_unproven,
            "learnt_from": self.learnt_from,
        }
        alone = self.plan_alone.arrays() if self.plan_alone else {}
        return settings, self.plan.arrays() | {f"alone_{k}": v for k, v in alone.items()}

    @classmethod
    def from_contents(cls, settings: dict[str, Any], arrays: Arrays) -> Self:
        alone = {k.removeprefix("alone_"): v for k, v in arrays.items() if k.startswith("alone_")}
        policy = cls(
            encodings=[*map(column_from_json, settings["encodings"])],
            actions=Vocabulary.from_json(settings["actions"]),
            plan=Plan.from_arrays(arrays),
            timeline=Timeline.from_json(settings["timeline"]),
            steps=settings["steps"] and int(settings["steps"]),
            plan_alone=Plan.from_arrays(alone) if alone else None,
            is_unproven=bool(settings["is_unproven"]),
            learnt_from=str(settings["learnt_from"]),
        )
        for plan in filter(None, [policy.plan, policy.plan_alone]):
            plan.actions(np.zeros((plan.basis.inputs.max() + 1, 1), np.float32))  # Shapes must fit.
            if len(plan.allowed) != len(policy.actions.labels):
                raise ValueError("its arrays do not fit its labels")
        return policy
