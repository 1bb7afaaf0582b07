"""The functions of a row's columns that a fitted policy weighs."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields

import numpy as np

from study.core.arrays import Bools, Floats, Ints
from study.policies.encoding import GAP

_BENDS = np.array([-1.3, -0.65, 0, 0.65, 1.3], np.float32)[:, None]
_FARTHEST = 30
"""Beyond this squared distance the kernel is 0 for all purposes, and tiny floats are slow."""
CHUNK = 4096
"""The features of so many rows fit in a processor's cache."""


@dataclass(frozen=True, eq=False)
class Basis:
    """A constant, a curve in each column, a Gaussian kernel on all of them, and boxes from trees.

    It is applied to encoded `inputs[input, row]`.

    Attributes:
        inputs: Those that it uses.
        n_labels: For each of those, the number of its labels, or 0 if it holds numbers.
        metric: From the `coordinates` to the space in which the kernel measures distance.
        landmarks: `[landmark, axis]`, the centres of the kernel in that space.
        conditions: Rows of a box's number, an input, a low end, a high end, and whether the input
            must lie between them. A box is the rows that meet all its conditions.
    """

    inputs: Ints
    n_labels: Ints
    metric: Floats
    landmarks: Floats
    conditions: Floats

    def arrays(self) -> dict[str, np.ndarray]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Basis":
        return cls(**{each.name: arrays[each.name] for each in fields(cls)})

    @property
    def n_boxes(self) -> int:
        return int(self.conditions[:, 0].max(initial=-1)) + 1

    @property
    def sizes(self) -> list[int]:
        """Of the groups of features: the constant, each input's curve, the kernel and the boxes."""
        curves = [n or len(_BENDS) + 2 for n in self.n_labels.tolist()]
        return [1, *curves, len(self.landmarks), self.n_boxes]

    @property
    def kernel_rows(self) -> slice:
        start = sum(self.sizes[:-2])
        return slice(start, start + len(self.landmarks))

    def features(self, inputs: Floats) -> Floats:
        """`[feature, row]`."""
        place = coordinates(inputs[self.inputs], self.n_labels)
        return np.vstack([self.smooth(place, inputs[self.inputs] == GAP), self._boxes(inputs)])

    def smooth(self, place: Floats, is_gap: Bools) -> Floats:
        """All features but the boxes, from the rows' `coordinates`."""
        parts = [np.ones((1, place.shape[1]), np.float32)]
        own = np.split(place, np.maximum(self.n_labels, 1).cumsum())
        for values, n_labels, gaps in zip(own, self.n_labels, is_gap, strict=False):
            parts.append(values)
            if not n_labels:
                parts += [np.abs(values - _BENDS) / 2, gaps[None] / np.float32(2)]
        return np.vstack([*parts, kernel(self.landmarks, self.metric @ place)])

    def _boxes(self, inputs: Floats) -> Floats:
        is_inside = np.ones((self.n_boxes, inputs.shape[1]), bool)
        for box, *condition in self.conditions.tolist():
            is_inside[int(box)] &= inside(inputs, [condition])
        return is_inside.astype(np.float32)


def inside(inputs: Floats, conditions: Iterable[Sequence[float]]) -> Bools:
    """The rows that meet all the conditions, each of which is as in `Basis` after its box."""
    is_met = np.ones(inputs.shape[1], bool)
    for column, low, high, between in conditions:
        values = inputs[int(column)]
        is_met &= ((values >= low) & (values <= high)) == bool(between)
    return is_met


def coordinates(inputs: Floats, n_labels: Ints) -> Floats:
    """`[axis, row]`: an axis for each number, with a gap in the middle, and one for each label."""
    parts = [
        values == np.arange(n)[:, None] if n else np.where(values == GAP, 0, values)[None]
        for values, n in zip(inputs, n_labels.tolist(), strict=True)
    ]
    return np.vstack(parts, dtype=np.float32)


def kernel(landmarks: Floats, points: Floats) -> Floats:
    """`[landmark, row]`, from `points[axis, row]`."""
    closeness = 2 * landmarks @ points
    closeness -= (points**2).sum(axis=0)
    closeness -= (landmarks**2).sum(axis=1, keepdims=True)
    return np.exp(np.maximum(closeness, -_FARTHEST, out=closeness), out=closeness)


def chunks(n_rows: int) -> Iterator[slice]:
    return (slice(start, start + CHUNK) for start in range(0, n_rows, CHUNK))
