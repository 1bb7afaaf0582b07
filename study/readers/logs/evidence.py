"""Whether a pattern in a log is more than chance."""

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from study.core.arrays import Bools, Floats, Ints

CHANCE = 1e-3


def means_differ(values: Floats, groups: Ints | Bools, strata: Ints) -> bool:
    """Whether the groups' means differ within strata, by a χ² test.

    Each group's most extreme row is discounted, so that one outlier proves nothing.
    """
    values = values / (np.abs(values).max() or 1)  # So that no square overflows.
    strata, _ = pd.factorize(strata)
    cell, _ = pd.factorize(strata * (int(groups.max()) + 1) + groups)
    size = np.bincount(strata)
    residual = values - (np.bincount(strata, values) / size)[strata]
    spread = np.sqrt(np.bincount(strata, residual**2) / size)
    varies = spread > 1e-9
    score = residual / np.where(varies, spread, np.inf)[strata]
    extreme = np.zeros(cell.max() + 1)
    np.maximum.at(extreme, cell, np.abs(score))
    excess = np.maximum(np.abs(np.bincount(cell, score)) - extreme, 0)
    freedom = int(np.count_nonzero(extreme) - np.count_nonzero(varies))
    return freedom > 0 and bool(chdtrc(freedom, (excess**2 / np.bincount(cell)).sum()) < CHANCE)


def sampled(n_rows: int, most: int) -> Ints:
    """All the rows, or a sample in order. It is random, because a log may have a period."""
    if n_rows <= most:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(0).choice(n_rows, most, replace=False))


def ranks(column: pd.Series) -> Floats:
    """Each cell's rank from 0 to 1, with the middle for a missing one. Labels go by spelling."""
    if column.dtype.kind not in "biufmM":
        codes, _ = pd.factorize(column.astype(str), sort=True)
        column = pd.Series(codes).mask(codes < 0)
    return column.rank(pct=True).to_numpy(float, na_value=0.5)


def association(first: Ints, second: Ints) -> float:
    """The G statistic of two columns of codes. It grows as one predicts the other."""

    def log_likelihood(codes: Ints) -> float:
        counts = np.bincount(pd.factorize(codes)[0])
        return float(counts @ np.log(counts / len(codes)))

    joint = first * (second.max() + 1) + second
    return 2 * (log_likelihood(joint) - log_likelihood(first) - log_likelihood(second))
