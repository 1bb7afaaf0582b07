"""A basis for a sample, turned so that the features of each group are uncorrelated."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from study.advice.fitted.sample import Sample
from study.advice.fitted.trees import Box
from study.core.arrays import Floats, Ints
from study.policies.basis import Basis, chunks, coordinates, kernel
from study.policies.encoding import GAP

_WIDTH = 4
"""The kernel's squared length, in units of the rows' total variance."""
_FLATTENING = 0.3
"""The metric is the gradients' covariance to this power, so that no direction is quite lost."""
_GRADIENT_ROWS = 400
_STEP = 0.3


def applied(weights: Floats, features: Floats) -> Floats:
    """`[..., row]`, from `weights[..., feature]` and `features[row, feature]`, all in float32."""
    return weights.astype(np.float32) @ features.T


class Features:
    """Attributes:

    group: For each feature, its group in `basis.sizes`.
    variance: For each feature, its share of its group's.
    to_basis: `[feature, feature of the basis]`. Weights times this are weights for the basis.
    """

    def __init__(
        self, sample: Sample, inputs: Ints, metric: Floats, boxes: Sequence[Box], n_landmarks: int
    ) -> None:
        """`sample` is small, and in random order."""
        n_labels = sample.n_labels[inputs]
        points = metric @ coordinates(sample.now[inputs], n_labels)
        length = np.sqrt(_WIDTH * points.var(axis=1).sum()) or 1
        landmarks = points[:, :n_landmarks].T / length
        conditions = [(b, *condition) for b, box in enumerate(boxes) for condition in box]
        self.basis = basis = Basis(
            inputs,
            n_labels,
            (metric / length).astype(np.float32),
            landmarks.astype(np.float32),
            np.array(conditions, float).reshape(-1, 5),
        )
        raw = basis.features(sample.now)
        mean = raw.mean(axis=1, dtype=float)
        groups = np.split(raw - mean[:, None], np.cumsum(basis.sizes[:-1]))
        # Nyström's method: in these directions an even prior is the Gaussian process's.
        sizes, axes = np.linalg.eigh(kernel(landmarks.astype(float), landmarks.T.astype(float)))
        priors = [np.eye(len(each)) for each in groups]
        priors[-2] = axes[:, sizes > 1e-4].T / np.sqrt(sizes[sizes > 1e-4, None])
        turns, variances = [np.ones((1, 1))], [np.ones(1)]
        for prior, centred in zip(priors[1:], groups[1:], strict=True):
            sizes, axes = np.linalg.eigh(prior @ (centred @ centred.T) @ prior.T / len(sample))
            is_kept = sizes > 1e-6 * sizes.sum() + 1e-10
            turns.append(axes[:, is_kept].T @ prior / np.sqrt(max(sizes.sum(), 1e-10)))
            variances.append(sizes[is_kept] / sizes[is_kept].sum())
        self.group = np.repeat(range(len(turns)), [len(each) for each in turns])
        self.variance = np.concatenate(variances)
        self.to_basis = block_diag(*turns)
        self.to_basis[1:, 0] = -self.to_basis[1:] @ mean
        self._turn = self.to_basis.astype(np.float32)

    def __len__(self) -> int:
        return len(self.group)

    def at(self, inputs: Floats) -> Floats:
        """`[row, feature]`."""
        found = np.empty((inputs.shape[1], len(self)), np.float32)
        for rows in chunks(len(found)):
            np.matmul(self.basis.features(inputs[:, rows]).T, self._turn.T, out=found[rows])
        return found

    def around(self, sample: Sample) -> tuple[Floats, Floats]:
        """Those of each step's row, and of the next."""
        rows, place = np.unique([sample.row, sample.next_row], return_inverse=True)
        found = self.at(sample.inputs[:, rows])
        return found[place[0]], found[place[1]]

    def steepest_metric(self, sample: Sample, weights: Floats, relevance: Floats) -> Floats:
        """Stretches the directions in which Q = `weights[action]` and its advantages change most.

        So a sum of columns, or the mean of several sensors, becomes one direction.
        """
        basis = replace(self.basis, conditions=np.zeros((0, 5)))
        inputs = sample.now[basis.inputs, :_GRADIENT_ROWS]
        place = coordinates(inputs, basis.n_labels)
        smooth = (weights @ self.to_basis)[:, : sum(basis.sizes)]
        slopes = np.array(
            [
                smooth
                @ np.subtract(*(basis.smooth(place + x, inputs == GAP) for x in (step, -step)))
                for step in _STEP * np.eye(len(place), dtype=np.float32)[:, :, None]
            ]
        )
        spread = np.diag(0.1 * relevance / relevance.sum())
        for each in (slopes, slopes - slopes.mean(axis=1, keepdims=True)):
            flat = each.reshape(len(each), -1)
            spread += flat @ flat.T / max((flat**2).sum(), 1e-300)
        sizes, axes = np.linalg.eigh(spread)
        return (axes * sizes.clip(0) ** _FLATTENING).T
