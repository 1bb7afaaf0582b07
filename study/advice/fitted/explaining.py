"""A fitted policy as a few plain rules, and the columns that it depends on."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from study.advice.fitted.learner import Candidates
from study.core.arrays import Bools, Floats, Rng
from study.policies.encoding import Column, Labels
from study.policies.rows import UserRows
from study.policies.rules import Condition, Rule
from study.readers.logs.bins import edges_of

_MOST_RULES = 6
_MOST_CONDITIONS = 3
_MOST_COLUMNS = 6
_RANGES = 14
_MOST_LABELS = 8
_PRICE_OF_RULE = 0.015
_PRICE_OF_CONDITION = 0.008
"""Each must add this share of the policy's gain."""


class Explainer:
    """It works on the model's anchors, with each action's advantage over the behaviour policy."""

    def __init__(self, fit: Candidates, method: str, columns: list[Column], rng: Rng) -> None:
        self._model, self._columns = fit.model, columns
        self._scores = fit.typical_scores(method)
        anchors = fit.model.planner.anchors
        Q = anchors.values(self._scores)
        advantage = Q - (anchors.chances * Q).sum(axis=0)
        worst = np.where(anchors.is_open, advantage, 0).min(axis=0)
        advantage = np.where(anchors.is_open, advantage, worst - np.abs(advantage).mean())
        # Rules must serve where the policy leads, and also where the log has been.
        visits = fit.visits(method, anchors.features, anchors.chances)
        self._gains = (advantage * (1 + visits / visits.mean())).astype(np.float32)
        self._best = float(self._gains.max(axis=0).sum())
        self.importance = self._importance(rng)

    def _importance(self, rng: Rng) -> dict[int, float]:
        """For each input, most first, the share of the gain that is lost if it is shuffled."""
        model, lost = self._model, {}
        plan = model.as_plan(self._scores[None])
        for i in model.features.basis.inputs.tolist():
            inputs = model.anchored.now.copy()
            inputs[i] = rng.permutation(inputs[i])
            chosen = plan.actions(inputs)
            kept = self._gains[chosen, np.arange(len(chosen))] @ (chosen >= 0)
            lost[i] = float(max(self._best - kept, 0) / max(self._best, 1e-30))
        return dict(sorted(lost.items(), key=lambda each: -each[1]))

    def rules(self, observations: pd.DataFrame) -> list[Rule]:
        """A decision list. Each new rule goes where it adds most, and then all are revised."""
        rows = UserRows(observations.iloc[self._model.anchored.row])
        present = [i for i in self.importance if i < len(self._columns)][:_MOST_COLUMNS]
        values = {i: self._columns[i].values(rows) for i in present}
        conditions = [each for i in present for each in self._conditions(i, values[i])]
        holds = [
            np.ones(len(rows), bool),
            *(each.holds(values[each.column]) for each in conditions),
        ]
        search = _Search(np.array(holds), self._gains, self._model.task.allowed, self._best)
        return [
            Rule(action, tuple(conditions[place - 1] for place in places))
            for action, places in search.decision_list()
        ]

    def _conditions(self, i: int, values: Floats) -> Iterator[Condition]:
        column, known = self._columns[i], values[~np.isnan(values)]
        if isinstance(column, Labels):
            for label in range(min(len(column.labels), _MOST_LABELS)):
                yield from (Condition(i, "is", label), Condition(i, "is not", label))
        elif len(known):
            distinct = np.unique(known)
            edges = distinct[:-1] if len(distinct) <= _RANGES else edges_of(known, _RANGES)
            for edge in edges.tolist():
                yield from (Condition(i, "is above", edge), Condition(i, "is at most", edge))


_Found = tuple[int, tuple[int, ...]]
"""An action, and the places of its conditions."""


class _Search:
    """From `holds[condition, row]`, whose first always holds, and `gains[action, row]`."""

    def __init__(self, holds: Bools, gains: Floats, allowed: Bools, whole_gain: float) -> None:
        self._holds, self._gains, self._allowed = holds.astype(np.float32), gains, allowed
        self._unit = max(whole_gain, 1e-30)

    def decision_list(self) -> list[_Found]:
        rules: list[_Found] = []
        for _ in range(_MOST_RULES):
            ends = {place: self._best_rule(rules, place) for place in {0, len(rules)}}
            place = max(ends, key=lambda each: ends[each][0])
            if ends[place][0] < _PRICE_OF_RULE:
                break
            rules.insert(place, ends[place][1])
        for place in reversed(range(len(rules))):
            del rules[place]
            worth, rule = self._best_rule(rules, place)
            rules[place:place] = [rule] * (worth >= _PRICE_OF_RULE)
        return rules

    def _met(self, places: tuple[int, ...]) -> Floats:
        return self._holds[[0, *places]].prod(axis=0)

    def _best_rule(self, rules: list[_Found], place: int) -> tuple[float, _Found]:
        """The best to put at that place, and what it adds, less the price of its conditions."""
        holds = self._holds
        below = np.zeros(holds.shape[1], np.float32)
        for action, places in rules[place:][::-1]:
            below = np.where(self._met(places), self._gains[action], below)
        is_left = np.prod([1 - self._met(places) for _, places in rules[:place]], axis=0)
        price = _PRICE_OF_CONDITION * (np.arange(len(holds)) > 0)
        changes = ((self._gains - below) * is_left / self._unit).astype(np.float32)
        promise = np.where(self._allowed, changes.clip(0).sum(axis=1), -1)
        best: tuple[float, _Found] = -np.inf, (0, ())
        for action in np.argsort(-promise).tolist():
            if promise[action] <= max(best[0], 0):
                break
            rows = np.flatnonzero(changes[action])
            own, change = holds[:, rows], changes[action, rows]
            pairs = (own * change) @ own.T - price - price[:, None]
            places = tuple(map(int, np.unravel_index(pairs.argmax(), pairs.shape)))
            for _ in range(_MOST_CONDITIONS - 2):
                more = own @ (change * own[list(places)].prod(axis=0)) - price
                places = (*places, int(more.argmax()))
            places = tuple(sorted(set(places) - {0}))
            worth = float(self._met(places)[rows] @ change - _PRICE_OF_CONDITION * len(places))
            best = max(best, (worth, (action, places)))
        return best
