"""A policy's values and visits in a linear model of the log (least-squares temporal differences).

The features φ of a step are its cell and a basis of each covariate that is adjusted for. With
importance weights u, the values V = φ·θ and the visits ρ = φ·η solve

    Σ u φ (r + γV' - V) = 0,        Σ u ρ (φ - γφ') = the mean φ of the starts.

Without covariates these are the values and visits of the empirical model.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.linalg import lu_factor, lu_solve

from study.advice.judge.covariates import Covariate
from study.advice.judge.steps import Steps
from study.core.arrays import Floats, Ints, Matrix, group_sums
from study.core.limits import require_memory
from study.planning.chains import chain_inverse

Solve = Callable[[Floats], Floats]
_DENSE_CELLS = 400
_BYTES_OF_ENTRY = 40
_RIDGE = 1e-3
"""In rows. The bases overlap with the cells and with one another, and this picks one solution."""


class Fit(NamedTuple):
    """For each step, the error r + γV' - V and the weight uρ. For each start, its value."""

    values: Floats
    errors: Floats
    weights: Floats
    start_values: Floats


class LinearModel:
    """If `clocks_stand`, time is not followed into the future: every logged time counts alike.

    The cells' equations are those of a Markov chain, and the few other unknowns are eliminated.
    """

    def __init__(self, steps: Steps, covariates: Sequence[Covariate], clocks_stand: bool) -> None:
        self._steps = steps
        self._n_cells = n = int(steps.cell.max()) + 1
        move, moves = pd.factorize(steps.cell * np.int64(n) + steps.next_cell)
        self._move, self._moves = move.astype(np.int32), np.divmod(moves, n)
        self._is_clock = np.array([each.is_clock for each in covariates], bool)
        self._clock_row = steps.row if clocks_stand else steps.row + steps.goes_on
        n_rows = len(covariates[0].values) + len(steps.before_further) if covariates else 0
        shape = n_rows, len(covariates)
        self._left, self._share = np.empty(shape, np.int16), np.empty(shape, np.float32)
        self._n_columns = 0
        for f, covariate in enumerate(covariates):
            left, self._share[:, f] = covariate.basis(steps.before_further)
            self._left[:, f] = left + self._n_columns
            self._n_columns += int(left.max()) + 2
        require_memory(
            _BYTES_OF_ENTRY * (n + self._n_columns) * self._n_columns,
            f"Adjusting the values of {n:,} states for {len(covariates)} further columns",
        )
        starts = steps.starts
        self._at_start = np.bincount(starts.cell, minlength=n) / len(starts.cell)
        self._target = np.zeros(self._n_columns)
        for f, is_clock in enumerate(self._is_clock):
            rows = steps.row if is_clock and clocks_stand else starts.row
            self._target += self._sums(f, rows, np.full(len(rows), 1 / len(rows)))

    def fit(self, weights: Floats) -> Fit:
        """For the policy under which each step is `weights` times as likely as it was logged."""
        steps, n = self._steps, self._n_cells
        totals = group_sums(steps.cell, weights, n)
        moves = group_sums(self._move, weights * steps.discount, 0)
        solve, solve_transposed = _inverses(sparse.csr_array((moves, self._moves), (n, n)), totals)
        paid = weights * steps.reward
        theta = solve(group_sums(steps.cell, paid, n))
        eta = solve_transposed(self._at_start)
        slopes: Floats = np.zeros(0)
        visit_slopes = slopes
        if self._n_columns:
            upper, lower, inner = self._moments(weights, steps.discount)
            reactions = np.column_stack([solve(column) for column in upper.T])
            ridge = _RIDGE * float(np.mean(1 - steps.discount))
            rest = inner - lower.T @ reactions + ridge * np.eye(len(inner))
            slopes = np.linalg.lstsq(rest, self._all_sums(paid) - theta @ lower)[0]
            visit_slopes = np.linalg.lstsq(rest.T, self._target - eta @ upper)[0]
            theta = theta - reactions @ slopes
            eta = eta - solve_transposed(lower @ visit_slopes)
        values = theta[steps.cell] + self._at(slopes, steps.row)
        following = theta[steps.next_cell] + self._at(slopes, steps.next_row, self._clock_row)
        return Fit(
            values=values,
            errors=steps.reward + steps.discount * following - values,
            weights=weights * (eta[steps.cell] + self._at(visit_slopes, steps.row)),
            start_values=theta[steps.starts.cell] + self._at(slopes, steps.starts.row),
        )

    def balanced(self, weights: Floats, target: Floats) -> Floats:
        """Multiples of `weights` under which the features add up as they do under `target`."""
        steps = self._steps
        totals = group_sums(steps.cell, weights, 0)
        factors = group_sums(steps.cell, target, 0) / totals
        slopes: Floats = np.zeros(0)
        if self._n_columns:
            upper, _, inner = self._moments(weights, np.zeros(len(steps)))
            means = upper / totals[:, None]
            rest = inner - upper.T @ means + _RIDGE * np.eye(len(inner))
            slopes = np.linalg.lstsq(rest, self._all_sums(target) - factors @ upper)[0]
            factors = factors - means @ slopes
        return weights * (factors[steps.cell] + self._at(slopes, steps.row))

    def _moments(self, weights: Floats, discount: Floats) -> tuple[Floats, Floats, Floats]:
        from study.kernels.moments import feature_moments

        steps = self._steps
        return feature_moments(
            *(weights, discount, steps.cell, steps.next_cell),
            *(steps.row, steps.next_row, self._clock_row),
            *(self._left, self._share, self._is_clock, self._n_cells, self._n_columns),
        )

    def _at(self, slopes: Floats, rows: Ints, clock_rows: Ints | None = None) -> Floats | float:
        """The covariates' part of a linear function, in those rows of the log."""
        total: Floats | float = 0.0
        rises = np.diff(slopes, append=0)
        for f, is_clock in enumerate(self._is_clock):
            left = self._left[:, f].astype(np.intp)
            part = slopes[left] + self._share[:, f] * rises[left]
            total += part[clock_rows if is_clock and clock_rows is not None else rows]
        return total

    def _sums(self, f: int, rows: Ints, weights: Floats) -> Floats:
        left = self._left[rows, f].astype(np.intp)
        right = group_sums(left, weights * self._share[rows, f], self._n_columns)
        return group_sums(left, weights, self._n_columns) - right + np.roll(right, 1)

    def _all_sums(self, weights: Floats) -> Floats:
        features = range(len(self._is_clock))
        return np.sum([self._sums(f, self._steps.row, weights) for f in features], axis=0)


def _inverses(moves: Matrix, totals: Floats) -> tuple[Solve, Solve]:
    """Of D - `moves` and of its transpose, where the diagonal matrix D holds the `totals`."""
    if len(totals) <= _DENSE_CELLS:
        solve = partial(lu_solve, lu_factor(np.diag(totals) - moves.toarray()), check_finite=False)
        return solve, partial(solve, trans=1)
    chain = sparse.diags_array(1 / totals) @ moves
    forward, backward = chain_inverse(chain, 1.0), chain_inverse(chain.T, 1.0)
    return lambda b: forward(b / totals), lambda b: backward(b) / totals
