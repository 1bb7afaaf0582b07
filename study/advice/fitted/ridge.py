"""Bayesian linear regression on features and actions, which sets its own penalties.

A function of a row and an action has three parts: what all actions share, a trend along the
actions' order, and the rest. Each group of features has a prior variance for each part, which is
fitted by MacKay's updates of the evidence. So a column that does not help drops out.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from study.advice.fitted.features import Features
from study.core.arrays import Bools, Floats, Ints, group_sums

_N_PARTS = 3
_OF_ACTIONS = 0.1
"""Before any data, the actions differ by this share of the variance that they have in common."""
_OF_JOINT = 5
"""The kernel and the boxes span all inputs, and start with this many times a curve's variance."""
_FIRST_GUESS = 5


def action_parts(order: Floats) -> Floats:
    """`[action, contrast]`: a constant, the trend along `order`, and the rest, all orthogonal."""
    n_actions = len(order)
    spanning = np.column_stack([np.ones(n_actions), order, np.eye(n_actions)])
    return np.linalg.qr(spanning)[0] * np.sqrt(n_actions)


@dataclass(frozen=True, eq=False)
class Prior:
    """The unknowns of a regression. Each is one feature times one contrast of the actions.

    Attributes:
        parts: `[action, contrast]`.
        feature, contrast: For each unknown.
        kind: For each unknown, its place in `usual` and `fitted`.
        usual, fitted: The prior variances before and after the data, in units of the noise.
    """

    n_features: int
    parts: Floats
    feature: Ints
    contrast: Ints
    kind: Ints
    usual: Floats
    fitted: Floats

    @classmethod
    def of(cls, features: Features, order: Floats, variance: float, most: int) -> "Prior":
        """With the `most` unknowns that may explain most. The first is the constant."""
        n_groups = len(features.basis.sizes)
        usual = variance * np.tile([1, _OF_ACTIONS, _OF_ACTIONS], (n_groups, 1))
        usual[-2:] *= _OF_JOINT
        usual[0] = 1e6, 1, 1
        part = np.minimum(np.arange(len(order)), _N_PARTS - 1)
        kinds = features.group[:, None] * _N_PARTS + part
        promise = usual.flat[kinds] * features.variance[:, None]
        feature, contrast = np.unravel_index(np.argsort(-promise, axis=None)[:most], kinds.shape)
        unknowns = feature, contrast, kinds[feature, contrast]
        variances = usual.ravel(), _FIRST_GUESS * usual.ravel()
        return cls(len(features), action_parts(order), *unknowns, *variances)

    @property
    def contrasts(self) -> Floats:
        """`[action, unknown]`."""
        return self.parts[:, self.contrast]

    @property
    def precision(self) -> Floats:
        return 1 / self.fitted[self.kind]

    def without(self, features: Bools) -> "Prior":
        """With the groups of these features held at 0."""
        fitted = self.fitted.copy()
        fitted[self.kind[features[self.feature]]] = 1e-12
        return replace(self, fitted=fitted)

    def design(self, features: Floats, action: Ints) -> Floats:
        """`[row, unknown]`, from `features[row, feature]`."""
        return features[:, self.feature] * self.contrasts.astype(np.float32)[action]

    def sums(self, by_action: Floats) -> Floats:
        """`[unknown, ...]`, from sums `[action, feature, ...]`."""
        return np.einsum("au,au...->u...", self.contrasts, by_action[:, self.feature])

    def gram(self, by_action: Floats) -> Floats:
        """`[unknown, unknown]`, from `[action, feature, feature]`."""
        gram = np.zeros((len(self.feature), len(self.feature)))
        for contrast, own in zip(self.contrasts, by_action, strict=True):
            gram += np.outer(contrast, contrast) * own[self.feature][:, self.feature]
        return gram

    def by_action(self, unknowns: Floats) -> Floats:
        """`[action, feature, ...]`, from `unknowns[unknown, ...]`."""
        laid_out = np.zeros((len(self.parts), self.n_features, *unknowns.shape[1:]))
        laid_out[self.contrast, self.feature] = unknowns
        return np.tensordot(self.parts, laid_out, 1)

    def root(self, gram: Floats) -> Floats:
        """R, such that RᵀR is the posterior covariance in units of the noise."""
        # Without noise the prior vanishes, and features that overlap would make this singular.
        diagonal = self.precision + 1e-6 * gram.diagonal()
        factor = np.linalg.cholesky(gram + np.diag(diagonal))
        return lapack.dtrtri(factor.T, lower=False, overwrite_c=True)[0].T

    def determined(self, root: Floats) -> Floats:
        """For each unknown, the share of it that the data decide."""
        return np.clip(1 - (root**2).sum(axis=0) * self.precision, 0, 1)

    def refitted(self, unknowns: Floats, root: Floats, noise: float) -> "Prior":
        """One more unknown of the usual variance keeps a kind from vanishing on little evidence."""
        squares = group_sums(self.kind, unknowns**2 / noise, len(self.usual))
        counts = group_sums(self.kind, self.determined(root), len(self.usual))
        return replace(self, fitted=(squares + self.usual) / (counts + 1))
