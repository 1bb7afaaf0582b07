"""A policy that is a short list of plain rules."""

from dataclasses import asdict, dataclass
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from study.core.arrays import Bools, Floats, Ints
from study.core.wording import counted, printable
from study.policies.encoding import Column, Labels, column_from_json
from study.policies.policy import Arrays, Policy
from study.policies.rows import UserRows
from study.policies.vocabulary import Vocabulary
from study.readers.sheets.labels import MISSING

Relation = Literal["is above", "is at most", "is", "is not"]
_TESTS = {
    "is above": np.greater,
    "is at most": np.less_equal,
    "is": np.equal,
    "is not": np.not_equal,
}


class Condition(NamedTuple):
    """`column` is a place among the encodings. For labels, so is `value` among those."""

    column: int
    relation: Relation
    value: float

    def holds(self, values: Floats) -> Bools:
        """A gap meets no condition."""
        return _TESTS[self.relation](values, self.value) & ~np.isnan(values)


class Rule(NamedTuple):
    action: int
    conditions: tuple[Condition, ...]


@dataclass(frozen=True, eq=False, repr=False)
class RulePolicy(Policy):
    """The first rule that holds decides. There is no advice if none does, or far from the log.

    Attributes:
        is_unproven, learnt_from: As for a `TablePolicy`.
    """

    kind = "rules"
    encodings: list[Column]
    actions: Vocabulary
    rules: list[Rule]
    is_unproven: bool = False
    learnt_from: str = ""

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self.encodings[i].name for i in self._needed)

    @property
    def _needed(self) -> list[int]:
        return list(dict.fromkeys(each.column for rule in self.rules for each in rule.conditions))

    @property
    def sentences(self) -> list[str]:
        """One for each rule, such as "service when vibration is above 3.4"."""
        sentences: list[str] = []
        for action, conditions in self.rules:
            when = " and ".join(map(self._in_words, conditions))
            otherwise = "in all other rows" if sentences else "in all rows"
            label = printable(str(self.actions.labels[action]))
            sentences.append(f"{label} when {when}" if when else f"{label} {otherwise}")
        return sentences

    def __call__(self, rows: Any, rng: Any = None) -> pd.Series:
        table = UserRows(rows)
        return pd.Series(self.actions.named(self.chosen(table)), table.index, name="action")

    def chosen(self, rows: UserRows) -> Ints:
        """Each row's place among the `actions`, or `MISSING`."""
        values = {i: self.encodings[i].values(rows) for i in self._needed if len(rows)}
        chosen = np.full(len(rows), MISSING)
        for action, conditions in self.rules[::-1] * bool(len(rows)):
            chosen[np.all([each.holds(values[each.column]) for each in conditions], 0)] = action
        for i, own in values.items():
            chosen[self.encodings[i].is_far(own)] = MISSING
        return chosen

    def _in_words(self, condition: Condition) -> str:
        column = self.encodings[condition.column]
        value = f"{condition.value:.12g}"
        if isinstance(column, Labels):
            value = column.labels[int(condition.value)]
        return printable(f"{column.name} {condition.relation} {value}")

    def __str__(self) -> str:
        return "\n".join(f"{i}. {each}" for i, each in enumerate(self.sentences, 1))

    def __repr__(self) -> str:
        kind = "Unproven guess" if self.is_unproven else "Policy"
        return f"<{kind} of {counted(len(self.rules), 'rule')}: {'; '.join(self.sentences)}>"

    def to_json(self) -> list[str]:
        return self.sentences

    def contents(self) -> tuple[dict[str, Any], Arrays]:
        settings = {"encodings": [*map(asdict, self.encodings)], "actions": self.actions.to_json()}
        return vars(self) | settings, {}

    @classmethod
    def from_contents(cls, settings: dict[str, Any], arrays: Arrays) -> Self:
        policy = cls(
            encodings=[*map(column_from_json, settings["encodings"])],
            actions=Vocabulary.from_json(settings["actions"]),
            rules=[
                Rule(int(action), tuple(Condition(*each) for each in conditions))
                for action, conditions in settings["rules"]
            ],
            is_unproven=bool(settings["is_unproven"]),
            learnt_from=str(settings["learnt_from"]),
        )
        relations = {each.relation for rule in policy.rules for each in rule.conditions}
        if len(policy.sentences) and not relations <= _TESTS.keys():
            raise ValueError("a rule has an unknown relation")
        return policy
