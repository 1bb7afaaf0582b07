"""Fitted Q iteration whose sweeps cost the same for any length of log.

Q is a ridge regression of r + γV(s') on the features. V is itself projected on the features, at a
few thousand rows. Each sweep is then a product with sums that are taken over the log once.
"""

from functools import cached_property

import numpy as np

from study.advice.fitted.features import applied
from study.advice.fitted.moments import Moments
from study.advice.fitted.ridge import Prior
from study.core.arrays import Bools, Floats, Ints

_MOST_SWEEPS = 100
"""No plan looks further ahead. The errors of so many regressions outweigh what it would see."""
_HORIZONS = 4
"""Sweeps go on for this many times 1 / (1 - γ)."""
_PROJECTION_PENALTY = 0.01
_SETTLED = 1e-3
"""They stop sooner if V, apart from its level, changes by less than this share."""
_DOUBT_ROWS = 400


def n_sweeps(gamma: float) -> int:
    return int(np.clip(_HORIZONS / max(1 - gamma, 1e-9), 3, _MOST_SWEEPS))


class Anchors:
    """The rows at which values are taken.

    Attributes:
        features: `[row, feature]`.
        chances, is_open: `[action, row]`, the behaviour policy and the actions that it supports.
        inverse: Of the features' sums of products.
    """

    def __init__(self, features: Floats, chances: Floats, is_open: Bools) -> None:
        self.features, self.chances, self.is_open = np.asfortranarray(features), chances, is_open
        self._by_row = features
        exact = features.astype(float)
        penalty = _PROJECTION_PENALTY * np.diag(np.arange(exact.shape[1]) > 0)
        self.inverse = np.linalg.inv(exact.T @ exact + penalty)
        self._closed = np.where(is_open, 0, -np.inf).astype(np.float32)
        self._rows = np.arange(len(features))

    def values(self, weights: Floats) -> Floats:
        """`[action, row]`, from `weights[action, feature]`."""
        return applied(weights, self.features)

    def best(self, scores: Floats) -> Ints:
        return (scores + self._closed).argmax(axis=0)

    def projected(self, values: Floats, action: Ints) -> Floats:
        chosen = values[action, self._rows]
        level = float(chosen.mean())  # In float32, a high level would blur the differences.
        weights = self.inverse @ ((chosen - np.float32(level)) @ self.features)
        weights[0] += level
        return weights

    def means(self, chances: Floats) -> Floats:
        """`[action, feature, feature]`, from Q's weights to V's, under `chances[action, row]`."""
        weighted = (
            self._by_row[own > 0] * np.sqrt(own[own > 0, None], dtype="f") for own in chances
        )
        return np.array([self.inverse @ (each.T @ each) for each in weighted])


class Planner:
    """Attributes:

    paid, onward: Q = `paid[action, feature]` + γ `onward[action, feature] @ V`.
    """

    def __init__(self, prior: Prior, moments: Moments, anchors: Anchors) -> None:
        self.prior, self.anchors = prior, anchors
        self._gram = prior.gram(moments.gram)
        self._sums = np.column_stack([prior.sums(moments.paid), prior.sums(moments.onward)])
        self.refit(prior)

    def refit(self, prior: Prior) -> None:
        self.prior, self.root = prior, prior.root(self._gram)
        self._unknowns = self.root.T @ (self.root @ self._sums)
        by_action = prior.by_action(self._unknowns)
        self.paid, self.onward = by_action[..., 0], np.ascontiguousarray(by_action[..., 1:])

    def backup(self, values: Floats, gamma: float) -> Floats:
        return self.paid + gamma * self.onward @ values

    def unknowns(self, values: Floats, gamma: float) -> Floats:
        return self._unknowns @ np.append(1, gamma * values)

    def plan(
        self, gamma: float, sweeps: int, span: tuple[float, float], penalty: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """Q less the `penalty[action, feature]` after each sweep, and the last V.

        The penalty picks the action, and is not charged to its value. No step adds more to a value
        than the `span` of the rewards allows, which keeps a regression from running away.
        """
        anchors = self.anchors
        penalty = np.zeros(self.paid.shape) if penalty is None else penalty
        charges = anchors.values(penalty)
        values: Floats = np.zeros(self.prior.n_features)
        reach = 0.0
        scores = []
        for _ in range(sweeps):
            Q = self.backup(values, gamma)
            scores.append(Q - penalty)
            reach = 1 + gamma * reach
            at_anchors = anchors.values(Q)
            best = anchors.best(at_anchors - charges)
            before = values
            values = anchors.projected(at_anchors.clip(span[0] * reach, span[1] * reach), best)
            if np.linalg.norm((values - before)[1:]) <= _SETTLED * np.linalg.norm(values[1:]):
                break
        return np.array(scores), values

    @cached_property
    def doubt(self) -> Floats:
        """`[action, feature]`: the posterior deviation of the advantage, in units of the noise."""
        prior, features = self.prior, self.anchors.features[:_DOUBT_ROWS]
        usual = (self.anchors.chances[:, :_DOUBT_ROWS].T @ prior.contrasts).astype(np.float32)
        root, own = self.root.T.astype(np.float32), features[:, prior.feature]
        deviations = [
            np.linalg.norm((own * (contrast - usual)) @ root, axis=1)
            for contrast in prior.contrasts.astype(np.float32)
        ]
        normal = features.T.astype(float) @ features + 0.1 * np.eye(prior.n_features)
        return np.linalg.solve(normal, features.T @ np.transpose(deviations)).T

    def evaluate(self, chances: Floats, start: Floats, gamma: float) -> tuple[Floats, Floats]:
        """A policy's V, and its discounted visits as `[action, feature]`.

        A logged step stands for as many of those visits as its features give under these weights.
        `start` is the mean of the features where episodes begin.
        """
        means = self.anchors.means(chances)
        chain, paid = (means @ self.onward).sum(axis=0), np.einsum("afg,ag->f", means, self.paid)
        # A fitted chain can grow, where a true one cannot.
        chain *= gamma / max(_growth(chain), 1)
        values, visits = paid, start
        for _ in range(n_sweeps(gamma)):
            values, visits = paid + chain @ values, start + visits @ chain
        target = self.prior.sums(visits @ means)
        return values, self.prior.by_action(self.root.T @ (self.root @ target))


def _growth(chain: Floats) -> float:
    """About its spectral radius, from two of its powers."""
    vector = np.ones(len(chain))
    sizes = []
    for _ in range(40):
        vector = chain @ vector
        sizes.append(np.linalg.norm(vector))
        vector /= sizes[-1] or 1
    return float(np.prod(sizes[20:]) ** (1 / 20))
