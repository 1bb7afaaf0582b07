"""A log's rows, weighted so that they stand for a policy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import log as ln

import numpy as np
import pandas as pd

from study.advice.judge.behaviour import Behaviour
from study.advice.judge.covariates import (
    PAST,
    PREVIOUS_ACTION,
    STEP,
    Covariate,
    RawState,
    dependence,
    has_past,
)
from study.advice.judge.persistence import persistence
from study.advice.judge.steps import Steps, covers
from study.advice.judge.values import Fit, LinearModel
from study.core.arrays import Floats, Ints, Matrix, group_sums
from study.planning.objective import Objective
from study.readers.logs import Log

Ask = Callable[[Ints, Ints | None], Matrix]
"""From rows of the log, and perhaps their stages, to a policy's sparse `chances[row, action]`. A
row without advice is empty, and leaves the behaviour policy in charge. A further column
stands for actions that the log does not have."""
FEWEST_STARTS = 8
"""With fewer, their own returns and times say too little, and all rows stand in for them."""
_MOST_BEYOND = 0.25
"""If more of the objective lies beyond the cuts, the last logged times cannot stand for it."""
_ROUNDING = 1e-9
_BLUR = 1
"""Each cell follows the behaviour policy for so many rows more. A single row that happens to loop
would otherwise trap the policy for ever."""
_MOST_PREDICTORS = 8
_LOG_FALSE_ALARMS = ln(0.005)
_LOG_SUGGESTIVE = ln(0.1)


@dataclass(frozen=True)
class Weighed:
    """One policy. Each array has an element for each step.

    Attributes:
        ratio: How much likelier the step's action is under the policy than it was.
        agreement: The policy's chance of that action.
        blur: The share of the step's cell in which the fit follows the logger instead.
        one_step: Weights for the gain of following the policy at one step of the logged behaviour.
        lacking: The chance that the policy takes an action which no such row took.
        contrasts: If the logger's actions persist, weights that set the policy's action against the
            logger's, at the step and at the one before it.
    """

    fit: Fit
    ratio: Floats
    agreement: Floats
    blur: Floats
    one_step: Floats
    lacking: Floats
    contrasts: list[Floats]


class Baseline:
    """What is the same for every policy that is judged on a log.

    Attributes:
        logged: The behaviour policy's own fit.
        returns: What each logged episode earned. The model adds what would have followed a cut.
        persistence: How long a hidden cause of the actions lasts, if they show one.
        adjusted: The covariates that the model allows for.
        confounders: Those of them that predict both the action and the outcome.
    """

    logged: Fit

    def __init__(
        self,
        log: Log,
        objective: Objective,
        candidates: Sequence[Covariate],
        sees: Covariate | None,
        raw: RawState | None,
        seed: int,
    ) -> None:
        self.log = log
        seen = [*(raw.columns if raw else []), *candidates, *filter(None, [sees])]
        self.behaviour = behaviour = Behaviour(log, seen, raw.chances if raw else None)
        self._always = raw.adjusted if raw else []
        has_past_cause = any(each.name in PAST for each in behaviour.covariates)
        self.persistence = None if has_past_cause else persistence(log, behaviour)
        steering = [each for each in behaviour.covariates if not each.is_state]
        # With a number of steps, a row stands for any stage unless its own step matters.
        may_be_own = covers(log, objective)
        at_own_steps = may_be_own and bool(sees or any(each.name == STEP for each in steering))
        self._lay_out(objective, at_own_steps, seed)
        predictors = self._predictors(candidates, by_state_only=False)
        if may_be_own and not at_own_steps and any(each.name == STEP for each in predictors):
            at_own_steps = True
            self._lay_out(objective, at_own_steps, seed)
        marginal = self._predictors(steering, by_state_only=True)
        self.confounders = [
            each
            for each in steering
            if each in predictors or (each in marginal and each.name not in PAST)
        ]
        # A slight imbalance in a strong predictor is a bias too.
        others = [
            each
            for each in predictors
            if each not in steering
            and each.name not in PAST
            and (not each.may_follow_action or behaviour.imbalance.get(each, 0) < _LOG_SUGGESTIVE)
        ]
        self.adjusted = steering + others[:_MOST_PREDICTORS]
        features = [each for each in self.adjusted if each.name != STEP or not at_own_steps]
        if has_past_cause:
            # Its effect on the previous reward must not be taken for a sign of what lasts.
            features += [c for c in candidates if c.name == PREVIOUS_ACTION and c not in features]
        if sees and sees not in features:
            features.append(sees)
        if len(steering) > 1:  # The probabilities themselves hold any joint effect.
            features += [
                Covariate("", behaviour.chances(k)) for k in range(1, min(behaviour.n_groups, 4))
            ]
        features += [c for c in behaviour.covariates if c.is_state and c not in self._always]
        if features:
            steps = self.steps
            beyond_cuts = float(self.logged.weights @ (steps.discount * ~steps.goes_on))
            clocks_stand = beyond_cuts > _MOST_BEYOND or len(steps.starts.row) < FEWEST_STARTS
            self._model = LinearModel(steps, self._always + features, clocks_stand)
            self.logged = self._model.fit(np.ones(len(steps)))

    def _lay_out(self, objective: Objective, at_own_steps: bool, seed: int) -> None:
        self.steps = Steps.of(self.log, objective, at_own_steps, np.random.default_rng(seed))
        self._model = LinearModel(self.steps, self._always, clocks_stand=True)
        self.logged = self._model.fit(np.ones(len(self.steps)))
        self.returns = self._returns()

    def balance(self) -> Floats | None:
        """Weights for the rows, under which only the state steers the actions, if it matters."""
        log = self.log
        if not self.confounders and log.propensity is None:
            return None
        inverse = self.behaviour.inverse
        return (
            inverse * np.bincount(log.pair)[log.pair] / group_sums(log.pair, inverse, 0)[log.pair]
        )

    def weigh(self, ask: Ask) -> Weighed:
        steps = self.steps
        ratio, lacking, contrasts = self._compared(ask(steps.row, steps.stage).tocoo())
        agreement = np.minimum(ratio / self.behaviour.inverse[steps.row], 1)
        n_alike = group_sums(steps.cell, 1.0 * (ratio > 0), 0)
        totals = np.maximum(group_sums(steps.cell, ratio, 0), 1e-300)
        blur = _BLUR / (n_alike + _BLUR)
        ratio *= ((1 - blur) * np.bincount(steps.cell) / totals)[steps.cell]
        ratio += blur[steps.cell]
        lacking[(n_alike == 0)[steps.cell]] = 1
        one_step = self._model.balanced(ratio, self.logged.weights) - self.logged.weights
        fit = self._model.fit(ratio)
        contrasts = [each * fit.weights / ratio for each in contrasts]
        return Weighed(fit, ratio, agreement, blur[steps.cell], one_step, lacking, contrasts)

    def unexplained(self, values: Floats) -> Floats:
        """What the cells and the covariates leave of a number for each step, by least squares."""
        return values - self._model.balanced(np.ones(len(values)), values)

    def net_of_actions(self) -> Floats:
        """The logged errors, less the mean of each cell and action."""
        steps, errors = self.steps, self.logged.errors
        kind = steps.cell * np.int64(self.log.n_actions) + self.log.action[steps.row]
        kind = pd.factorize(kind)[0]
        return errors - (group_sums(kind, errors, 0) / np.bincount(kind))[kind]

    def _compared(self, advice: Matrix) -> tuple[Floats, Floats, list[Floats]]:
        """The `ratio`, `lacking` and `contrasts` of `Weighed`, from the steps' own rows alone."""
        steps, behaviour, n = self.steps, self.behaviour, len(self.steps)
        place, action = advice.coords
        row = steps.row[place]
        is_logged = action < self.log.n_actions
        action = action * is_logged
        supported = advice.data * (is_logged & behaviour.supports(row, action))
        ratio = group_sums(place, supported * (action == self.log.action[row]), n)
        ratio *= behaviour.inverse[steps.row]
        ratio += np.maximum(1 - group_sums(place, supported, n), 0)
        contrasts = []
        if self.persistence is not None:
            group = behaviour.group[action]
            odds = supported / np.maximum(behaviour.chances(group, row), 1e-300)
            odds *= has_past(self.log)[row]
            for lag in (0, 1):
                contrasts.append(group_sums(place, odds * behaviour.residuals(group, row - lag), n))
        return ratio, group_sums(place, advice.data - supported, n), contrasts

    def _returns(self) -> Floats:
        steps, logged = self.steps, self.logged
        if np.count_nonzero(steps.is_start) < FEWEST_STARTS:
            return logged.start_values
        later = logged.errors + sum(steps.later(logged.errors, is_whole=True))
        surprises = np.zeros(len(self.log.state))
        surprises[steps.row[steps.is_start]] = later[steps.is_start]
        return logged.start_values + surprises[steps.starts.row]

    def _predictors(self, candidates: Sequence[Covariate], by_state_only: bool) -> list[Covariate]:
        """Those that predict what follows a step, beyond its state and perhaps its action, the
        strongest first."""
        if not candidates:
            return []
        steps = self.steps
        errors = self.logged.errors if by_state_only else self.net_of_actions()
        errors = errors * (np.abs(errors) > _ROUNDING * (1 + np.abs(self.logged.values)))
        # The copies of a row are one observation.
        errors = group_sums(steps.row, errors, len(self.log.state))[None]
        log_p = {each: dependence(each.bins, errors, errors**2) for each in candidates}
        return sorted(
            (c for c in candidates if log_p[c] < _LOG_FALSE_ALARMS), key=log_p.__getitem__
        )
