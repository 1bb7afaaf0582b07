"""Names for the kinds of array, and for the source of randomness."""

from functools import reduce
from math import frexp
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.signedinteger[Any]]
Bools = NDArray[np.bool_]
Matrix = Any
"""A two-dimensional NumPy array or a `scipy.sparse.csr_array`."""
Rng = np.random.Generator

EPS = float(np.finfo(float).eps)
"""The gap between 1 and the next float64."""


def group_sums(group: Ints, values: Floats, n_groups: int) -> Floats:
    """The sum of the `values` in each group, of shape (n_groups,)."""
    return np.asarray(np.bincount(group, values, n_groups), float)


def ratio_or_nan(numerator: Floats, denominator: Floats) -> Floats:
    """NaN where the denominator is not above 0."""
    return numerator / np.where(denominator > 0, denominator, np.nan)


def midrange(values: Floats) -> float:
    """The constant whose removal leaves the `values` smallest."""
    return (values.max() + values.min()) / 2


def power_of_two_above(size: float) -> float:
    """Dividing by it brings numbers of that size below 1, and rounds none of them."""
    return 2.0 ** frexp(size)[1]


def last_axis_max(values: Floats) -> Floats:
    """`values.max(axis=-1)`, which NumPy does ten times slower than this if that axis is short."""
    if values.shape[-1] > 16:
        return values.max(axis=-1)
    return reduce(np.maximum, np.moveaxis(values, -1, 0))


def distinct_rows(rows: Ints) -> tuple[Ints, Ints]:
    """The distinct `rows[..., :]`, and which of them each is. `np.unique` would sort them."""
    flat = np.ascontiguousarray(rows).reshape(-1, rows.shape[-1])
    numbers: dict[bytes, int] = {}
    which = np.array([numbers.setdefault(row.tobytes(), len(numbers)) for row in flat])
    _, first = np.unique(which, return_index=True)
    return flat[first], which.reshape(rows.shape[:-1])
