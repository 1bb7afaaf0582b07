"""The policies that a log can choose among. Each has the shape (stages, S)."""

from functools import cached_property

import numpy as np

from study.advice.logs.estimate import EmpiricalModel
from study.advice.logs.shrinkage import Shrinkage, fit_shrinkage, ruinous_pairs
from study.core.arrays import Floats, Ints

DEFAULT = "shrinkage"
_CAUTION = 0.5
"""The default takes this many posterior deviations off each pair's Q. Scores are flat around it."""
_PESSIMISM = 1.5
_LONGEST_HORIZON = 100
"""Shorter horizons are shares of the objective's, or of this if that is longer."""
_TIE = 1e-10
"""Of the spread of a policy's Q: the error of the linear solves."""
_MOST_IMPROVEMENTS = 100
"""Policy iteration seldom takes 10. A policy that it has not finished is judged like any other."""
_FOLLOWING_STEPS = 8
"""In so many improvements the offsets follow the policy's values. Fixed, they let it converge."""
_FOLLOWING_SHARE = 0.5
"""Going the whole way overshoots, since the values follow the offsets too."""


class Candidates:
    """What one part of a log would do, by each method.

    Attributes:
        estimate: The log's frequencies.
        model: The same with likely endings, on which all methods but plug-in plan.
    """

    def __init__(self, estimate: EmpiricalModel) -> None:
        self.estimate = estimate
        self._task = estimate.task
        self._is_ruinous = ruinous_pairs(estimate)
        self.model = model = estimate.with_likely_endings()
        self._ordinary = model.without(self._is_ruinous) if self._is_ruinous.any() else model
        self._fits: dict[tuple[float, int], Shrinkage] = {}
        self._visits: dict[bytes, Floats] = {}

    @cached_property
    def policies(self) -> dict[str, Ints]:
        """By the name of the method, with the default first."""
        discount = self._task.discount
        default, _ = self._default
        horizon = self._task.steps or 1 / (1 - discount)
        # A discount of 0 would tie actions that no other confuses.
        third, tenth = (
            max(1 - divisor / min(horizon, _LONGEST_HORIZON), discount / divisor)
            for divisor in (3, 10)
        )
        return {
            DEFAULT: default,
            "pessimism": self._shrunk(discount, _PESSIMISM, default)[0],
            "shorter horizon": self._shrunk(third, _CAUTION, default)[0],
            "much shorter horizon": self._shrunk(tenth, _CAUTION, default)[0],
            "plug-in": self.plug_in(discount, default),
            "usual action": self._usual,
        }

    @property
    def posteriors(self) -> list[Shrinkage]:
        """For each stage, the fit at the values of the default policy."""
        return self._default[1]

    @cached_property
    def _usual(self) -> Ints:
        return np.tile(self.estimate.usual, (self._task.n_stages, 1))

    @cached_property
    def _default(self) -> tuple[Ints, list[Shrinkage]]:
        return self._shrunk(self._task.discount, _CAUTION, self._usual)

    def plug_in(self, gamma: float, first: Ints) -> Ints:
        """What any solver makes of the empirical model. On a tie it keeps the policy `first`."""
        unshrunk = Shrinkage.none(self.estimate)
        return _planned(self.estimate, [unshrunk] * len(first), gamma, 0, first)[0]

    def shrinkage(self, stage: int, gamma: float | None = None) -> Shrinkage:
        """The fit for a stage, at the objective by default."""
        gamma = self._task.discount if gamma is None else gamma
        # Values change less and less with the steps that are left, so fits double in distance.
        steps_left = self._task.n_stages - stage
        fitted = self._task.n_stages - 2 ** (steps_left.bit_length() - 1)
        if (gamma, fitted) not in self._fits:
            ahead = self._task.ahead(self._ordinary.logged_values(gamma))[fitted]
            fit = fit_shrinkage(self._ordinary, ahead, gamma)
            self._fits[gamma, fitted] = fit.believing(self._is_ruinous)
        return self._fits[gamma, fitted]

    def posterior_values(self, policy: Ints) -> Floats:
        """`[stage, s]` on the objective, in the shrunk model."""
        return _values(self.model, self.posteriors, self._task.discount, 0, policy)

    def visits(self, policy: Ints) -> Floats:
        """`[stage, s]` in the shrunk model."""
        key = policy.tobytes()
        if key not in self._visits:
            self._visits[key] = self.model.visits(
                lambda stage: self.shrinkage(stage).weights(policy[stage])
            )
        return self._visits[key]

    @cached_property
    def logged_visits(self) -> Floats:
        return self.model.visits(lambda stage: self.estimate.logged)

    def _shrunk(self, gamma: float, caution: float, first: Ints) -> tuple[Ints, list[Shrinkage]]:
        fits = [self.shrinkage(stage, gamma) for stage in range(len(first))]
        return _planned(self.model, fits, gamma, caution, first)


def _planned(
    model: EmpiricalModel, fits: list[Shrinkage], gamma: float, caution: float, first: Ints
) -> tuple[Ints, list[Shrinkage]]:
    """The best policy for the posterior Q less `caution` times its doubt, and the fits at it."""
    policy = first.copy()
    fits = fits.copy()
    if model.task.steps is not None:
        values: Floats = np.zeros(policy.shape[1])
        for stage in reversed(range(model.task.steps)):
            Q = model.backup(values, gamma)
            fits[stage] = fits[stage].following(Q, 1)
            policy[stage], values = _greedy(model, fits[stage], caution, Q, first[stage])
        return policy, fits
    for step in range(_MOST_IMPROVEMENTS):
        (values,) = _values(model, fits, gamma, caution, policy)
        Q = model.backup(values, gamma)
        if step < _FOLLOWING_STEPS:
            fits[0] = fits[0].following(Q, _FOLLOWING_SHARE)
        improved, _ = _greedy(model, fits[0], caution, Q, policy[0])
        if np.array_equal(improved, policy[0]):
            break
        policy[0] = improved
    return policy, fits


def _greedy(
    model: EmpiricalModel, fit: Shrinkage, caution: float, empirical: Floats, current: Ints
) -> tuple[Ints, Floats]:
    """The best actions for an `empirical` Q, with `current` kept on a tie, and their values."""
    states = np.arange(len(current))
    Q = fit.posterior(empirical) - caution * fit.doubt
    best = np.where(model.choices, Q, -np.inf).argmax(axis=1)
    margin = _TIE * np.abs(Q[states, current]).max()
    chosen = np.where(Q[states, best] > Q[states, current] + margin, best, current)
    return chosen, Q[states, chosen]


def _values(
    model: EmpiricalModel, fits: list[Shrinkage], gamma: float, caution: float, policy: Ints
) -> Floats:
    def acting(stage: int) -> tuple[Floats, Floats]:
        fit = fits[stage]
        taken = np.arange(policy.shape[1]), policy[stage]
        return fit.weights(policy[stage]), fit.offset[taken] - caution * fit.doubt[taken]

    return model.values(acting, gamma)
