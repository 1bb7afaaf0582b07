"""The methods that a raw log chooses among, and their scores on held-out rows."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from study.advice.fitted.chances import of_taken
from study.advice.fitted.features import applied
from study.advice.fitted.model import Model, Task
from study.advice.fitted.planning import Planner, n_sweeps
from study.advice.fitted.regressors import planned_by
from study.advice.fitted.sample import Sample
from study.advice.logs.choosing import Scores
from study.advice.logs.scoring import Score
from study.core.arrays import Bools, Floats, Ints, Rng
from study.planning.objective import Objective
from study.policies.fitted import is_supported

N_FOLDS = 3
BLEND = "blend"
OWN = "your regressor"
_CAUTION = 0.5
_PESSIMISM = 2
_LONGEST_HORIZON = 100
_SHARES_OF_HORIZON = 2, 4, 10
_SCORED_ROWS = 16_000
_LEAST_CHANCE = 0.01
_MOST_VISITS = 10


class Method(NamedTuple):
    """It takes `caution` posterior deviations off each action's advantage."""

    regression: str
    gamma: float
    caution: float = _CAUTION


def methods_for(objective: Objective, has_future: bool, has_regressor: bool) -> dict[str, Method]:
    """By name. Each regression's own name stands for planning with it for the objective."""
    discount = objective.discount
    regressions = [OWN] * has_regressor + [BLEND, "smooth", "trees"]
    methods = {name: Method(name, discount) for name in regressions}
    methods["pessimism"] = Method(BLEND, discount, _PESSIMISM)
    horizon = min(objective.steps or 1 / (1 - objective.working_discount), _LONGEST_HORIZON)
    lengths = [round(horizon / share) for share in _SHARES_OF_HORIZON] + [1]
    for length in lengths * has_future:
        if 1 <= length < horizon - 1e-6:
            methods[f"a horizon of {length}"] = Method(BLEND, 1 - 1 / length)
    return methods


class Candidates:
    """What one part of a log would do, by each method."""

    def __init__(self, learner: "FittedLearner", model: Model) -> None:
        self.model, self._learner = model, learner
        self._planners = {BLEND: model.planner}
        self._scores: dict[str, Floats] = {}

    def planner(self, regression: str) -> Planner:
        if regression not in self._planners:
            features = self.model.features
            group = len(features.basis.sizes) - (1 if regression == "smooth" else 2)
            self._planners[regression] = self.model.restricted(features.group == group)
        return self._planners[regression]

    def scores(self, name: str) -> Floats:
        """`[steps left - 1, action, feature]`, as in a `Plan`."""
        if name not in self._scores:
            learner = self._learner
            regression, gamma, caution = learner.methods[name]
            gamma, steps = gamma**learner.shortest_step, learner.steps
            if regression == OWN:
                self._scores[name] = planned_by(learner.regressor, self.model)[None]
            else:
                sweeps = min(n_sweeps(gamma), steps or n_sweeps(gamma))
                scores = self.model.scores(self.planner(regression), gamma, sweeps, caution)
                self._scores[name] = scores if steps else scores[-1:]
        return self._scores[name]

    def typical_scores(self, name: str) -> Floats:
        """`[action, feature]`. With a number of steps, those halfway through."""
        scores = self.scores(name)
        return scores[min((self._learner.steps or 0) // 2, len(scores) - 1)]

    @cached_property
    def start(self) -> Floats:
        return self.model.features.at(self._learner.starts).mean(axis=0, dtype=float)

    @cached_property
    def logged_values(self) -> Floats:
        """The behaviour policy's V, as weights of the features."""
        planner = self.model.planner
        return planner.evaluate(planner.anchors.chances, self.start, self.model.task.gamma)[0]

    def evaluate(self, name: str) -> tuple[Floats, Floats]:
        """A method's V and its visits, as `Planner.evaluate` gives them."""
        anchors = self.model.planner.anchors
        best = anchors.best(anchors.values(self.typical_scores(name)))
        chances = best == np.arange(len(anchors.chances))[:, None]
        return self.model.planner.evaluate(chances, self.start, self.model.task.gamma)

    def visits(self, name: str, features: Floats, chances: Floats) -> Floats:
        """How much each row stands for a method's discounted visits. Their mean is its horizon."""
        fitted = self.model.n_steps * (chances * applied(self.evaluate(name)[1], features)).sum(0)
        gamma = self.model.task.gamma
        horizon = np.clip(fitted.mean(), 1, (gamma ** np.arange(n_sweeps(gamma))).sum())
        # A regression's weights can be negative, or vast.
        visits = fitted.clip(0, _MOST_VISITS * np.abs(fitted).mean()) + 1e-30
        return horizon * visits / visits.mean()


class FittedLearner:
    """Attributes:

    starts: `[input, episode]`, of some first rows.
    shortest_step: In the units of time that the objective discounts.
    """

    n_folds = N_FOLDS

    def __init__(
        self,
        sample: Sample,
        fold_of_step: Ints,
        starts: Floats,
        objective: Objective,
        shortest_step: float,
        allowed: Bools,
        regressor: Any,
        rng: Rng,
    ) -> None:
        self.starts, self.shortest_step, self.regressor = starts, shortest_step, regressor
        self.steps = objective.steps
        self.methods = methods_for(objective, not sample.ends.all(), regressor is not None)
        # With little evidence a shorter horizon does better, as the first paper says.
        shorter = (
            name for name, each in self.methods.items() if 0 < each.gamma < objective.discount
        )
        self.fallback = next(shorter, None) if regressor is None else None
        # A number of steps is fitted and scored as the discount with that horizon.
        gamma = 1 - 1 / self.steps if self.steps else objective.working_discount**shortest_step
        self._task = Task(gamma, allowed)
        self._sample, self._fold, self._rng = sample, fold_of_step, rng

    def fit(self, folds: frozenset[int]) -> Candidates:
        part = self._sample[np.isin(self._fold, list(folds))]
        return Candidates(self, Model(part, self._task, self._rng))

    def keep(self, fit: Candidates, method: str, held_out: int) -> tuple[Candidates, str]:
        return fit, method

    def scores(self, fit: Candidates, held_out: int, scope: frozenset[int]) -> Scores:
        """The gain is the behaviour policy's advantage of the policy's action, summed over the
        policy's visits. The visits come from the model, and the advantage is doubly robust.
        """
        model, gamma = fit.model, self._task.gamma
        whole = self._sample[self._fold == held_out]
        rows = whole.some(_SCORED_ROWS, self._rng)
        now, following = model.features.around(rows)
        step = np.arange(len(rows))
        chances = softmax(applied(model.behaviour, now), axis=0)
        is_open = is_supported(chances, self._task.allowed)
        own_chance = np.where(
            np.isnan(rows.propensity), chances[rows.action, step], rows.propensity
        )
        values = fit.logged_values
        returns = rows.reward + gamma * rows.goes_on * applied(values, following)
        Q = applied(model.planner.backup(values, gamma), now)
        advantage = Q - (chances * Q).sum(axis=0)
        errors = returns - Q[rows.action, step]
        share = len(whole) / np.isin(self._fold, list(scope)).sum()

        def misfit(name: str) -> float:
            if name == OWN:
                return -np.inf  # The user's own is the default.
            if name != self.methods[name].regression:
                return np.inf
            fitted = of_taken(fit.planner(name).backup(values, gamma), now, rows.action)
            return float(((returns - fitted) ** 2).sum())

        def score(name: str) -> Score:
            chosen = np.where(is_open, applied(fit.typical_scores(name), now), -np.inf).argmax(0)
            visits = share * fit.visits(name, now, chances) / len(rows)
            weight = visits * ((chosen == rows.action) / own_chance.clip(_LEAST_CHANCE) - 1)
            terms = visits * advantage[chosen, step] + weight * errors
            noise, surprise = terms - terms.mean(), float(np.abs(errors).max())
            return Score(
                float(terms.sum()), np.ones(len(rows)), weight, noise, surprise, misfit(name)
            )

        return {name: score(name) for name in self.methods}
