"""A quick held-out score for choosing among methods. It trusts the model, and gives no verdict.

With V the behaviour policy b's values, d a policy's discounted visits and δ = r + γV(s') - V(s),

    J(π) - J(b) = Σ_s d^π(s) E[δ | s, π(s)] - Σ_s d^b(s) E[δ | s].

The policy, V and both d come from the other folds, and the means of δ from the held-out one. So
every row counts once, with the weight d^π(s, a) / n(s, a) - d^b(s) / n(s).
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from study.advice.logs.candidates import Candidates
from study.advice.logs.tally import Tally
from study.core.arrays import Floats, Ints
from study.core.estimates import CONFIDENCE

TWO_SIDED = 0.975
_OVERLAP = 2
"""A fold's luck both chooses the other folds' policies and judges them. That can double the
variance of the sum, and does where all actions are alike."""
_SKEW = 1.2
"""There the sum is also skewed, as a chi-square is. With 10 states its 95% quantile lay up to 1.12
times as far out as a normal one."""
_STATE_ROWS = 2
_OVERALL_ROWS = 4
"""A pair's mean δ² is mixed with so many rows of its state's, and that with so many of all."""


@dataclass(frozen=True)
class Score:
    """One fold's part of an estimate. The arrays cover only the pairs that it has rows of.

    Attributes:
        gain: The weighted sum of δ over the held-out rows.
        rows: How many of those each pair has.
        weight: Of one row, summed over the stages.
        noise: The deviation of one weighted row, with the weight's sign.
        surprise: The largest |δ| of any transition.
        misfit: The squared error of the method's predictions, where methods differ in those.
    """

    gain: float
    rows: Floats
    weight: Floats
    noise: Floats
    surprise: float
    misfit: float = 0.0

    def __sub__(self, other: "Score") -> "Score":
        """Two policies on one fold. The rows that they share cancel."""
        weight = self.weight - other.weight
        noise = self.noise - other.noise
        return Score(self.gain - other.gain, self.rows, weight, noise, self.surprise)


@dataclass(frozen=True)
class Gain:
    """An estimate from all folds, and how far below it the one-sided bound lies."""

    mean: float
    margin: float

    @classmethod
    def of(cls, scores: Iterable[Score], confidence: float = CONFIDENCE) -> "Gain":
        mean = variance = squares = cubes = surprise = 0.0
        for score in scores:
            mean += score.gain
            variance += float((score.rows * score.noise**2).sum())
            squares += float((score.rows * score.weight**2).sum())
            cubes += float((score.rows * np.abs(score.weight) ** 3).sum())
            surprise = max(surprise, score.surprise)
        # A rare outcome that the rows missed is not in their variance. Allow for one more row, of
        # typical weight, that is as surprising as any in the log.
        missed = surprise * cubes / squares if squares else 0.0
        margin = _SKEW * ndtri(confidence) * np.sqrt(_OVERLAP * variance + missed**2)
        return cls(mean, float(margin))

    @property
    def at_least(self) -> float:
        return self.mean - self.margin


class Scorer:
    """Scores policies from `candidates` on the rows `held_out`. `scope` holds the rows of both."""

    def __init__(self, candidates: Candidates, held_out: Tally, scope: Tally) -> None:
        self.candidates = candidates
        self._pairs = np.flatnonzero(held_out.samples)
        self._rows = held_out.samples.flat[self._pairs]
        self._samples = np.maximum(scope.samples, 1)
        self._state_samples = np.maximum(scope.samples.sum(axis=1, keepdims=True), 1)
        sums = []
        deviations = []
        self._surprise = 0.0
        for stage in range(candidates.estimate.task.n_stages):
            errors = self._errors(held_out, stage)
            sums.append(held_out.by_pair(held_out.count * errors + held_out.residual))
            errors = self._errors(scope, stage)
            deviations.append(_deviations(scope, errors))
            is_known = candidates.estimate.is_known[scope.state]
            surprises = np.abs(errors + scope.residual / scope.count)[is_known]
            self._surprise = max(self._surprise, surprises.max(initial=0))
        self._sums = np.array(sums)
        self._deviations = np.array(deviations)

    def score(self, policy: Ints) -> Score:
        taken = policy[..., None] == np.arange(self._samples.shape[1])
        weights = taken * self.candidates.visits(policy)[..., None] / self._samples
        weights -= self.candidates.logged_visits[..., None] / self._state_samples
        gain = float((weights * self._sums).sum())
        weight = weights.sum(axis=0).take(self._pairs)
        noise = (weights * self._deviations).sum(axis=0).take(self._pairs)
        return Score(gain, self._rows, weight, noise, self._surprise)

    def _errors(self, tally: Tally, stage: int) -> Floats:
        """δ for each transition, without its rows' residuals.

        A state that the other folds never left is taken to be worth as much as the one before it.
        """
        estimate = self.candidates.estimate
        task = estimate.task
        values = estimate.logged_values(task.discount)
        ahead = np.append(task.ahead(values[stage : stage + 2])[0], 0)
        is_known = np.append(estimate.is_known, True)
        reached = np.where(is_known[tally.successor], tally.successor, tally.state)
        errors = tally.base.flat[tally.pair] + task.discount * ahead[reached]
        return (errors - values[stage, tally.state]) * is_known[tally.state]


def _deviations(tally: Tally, errors: Floats) -> Floats:
    """The root mean square of δ in each pair. A few rows that agree do not make it 0."""
    squares = np.maximum(tally.squares(errors), 0)
    samples = tally.samples
    overall = squares.sum() / max(samples.sum(), 1)
    by_state = (squares.sum(axis=1) + _OVERALL_ROWS * overall) / (
        samples.sum(axis=1) + _OVERALL_ROWS
    )
    return np.sqrt((squares + _STATE_ROWS * by_state[:, None]) / (samples + _STATE_ROWS))
