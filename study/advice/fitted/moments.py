"""The sums over a log's steps from which every sweep of planning is made."""

from dataclasses import dataclass

import numpy as np

from study.advice.fitted.chances import of_taken
from study.advice.fitted.features import applied
from study.advice.fitted.sample import Sample
from study.core.arrays import Floats


@dataclass(frozen=True)
class Targets:
    """Steps as a regression takes them. Most endings are replaced by their fitted chance.

    Attributes:
        now, following: `[step, feature]`.
        chance, final: Of a replaced ending, and its reward.
    """

    sample: Sample
    now: Floats
    following: Floats
    weight: Floats
    chance: Floats
    final: Floats

    @property
    def reward(self) -> Floats:
        return self.sample.reward + self.chance * (self.final - self.sample.reward)

    @property
    def goes_on(self) -> Floats:
        return self.sample.goes_on * (1 - self.chance)

    def errors(self, Q: Floats, values: Floats, gamma: float) -> tuple[Floats, Floats]:
        """Each step's error in the regression, and the luck of its ending or going on."""
        ahead = gamma * applied(values, self.following)
        fitted = of_taken(Q, self.now, self.sample.action)
        errors = (self.reward + self.goes_on * ahead - fitted) * (self.weight > 0)
        return errors, self.sample.reward + self.sample.goes_on * ahead - fitted - errors


@dataclass
class Moments:
    """For each action, the sums of φφᵀ, of φφ'ᵀ times what goes on, and of φr."""

    gram: Floats
    onward: Floats
    paid: Floats

    @classmethod
    def empty(cls, n_actions: int, size: int) -> "Moments":
        gram, onward = np.zeros((2, n_actions, size, size))
        return cls(gram, onward, np.zeros((n_actions, size)))

    def add(self, steps: Targets) -> None:
        now, following, action, weight = (
            steps.now,
            steps.following,
            steps.sample.action,
            steps.weight,
        )
        reward, goes_on = steps.reward, steps.goes_on.astype(np.float32)
        for a in np.unique(action):
            rows = np.flatnonzero((action == a) & (weight > 0))
            root = np.sqrt(weight[rows], dtype=np.float32)
            own = now[rows] * root[:, None]
            self.gram[a] += own.T @ own
            self.onward[a] += own.T @ (following[rows] * (root * goes_on[rows])[:, None])
            self.paid[a] += (root * reward[rows].astype(np.float32)) @ own

    def mend_rounding(self) -> None:
        """Sums in float32 can leave a Gram matrix indefinite, most of all if rows repeat."""
        lowest = np.linalg.eigvalsh(self.gram)[:, :1, None]
        self.gram -= 2 * np.minimum(lowest, 0) * np.eye(self.gram.shape[1])
