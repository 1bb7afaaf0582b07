"""Policy evaluation and policy iteration for many small models.

`LANES` problems sit in the last axis of every work array, and spare lanes repeat the last problem.
Missing actions have reward -∞.
"""

from typing import NamedTuple

import numba
import numpy as np

from study.core.arrays import Floats, Ints
from study.kernels import helper, kernel, record
from study.kernels.lanes import LANES, larger, load, smaller, splat, store

_CLEAR_LEAD = 1 + 1e-9
"""Of two equally good improvements the first wins, not the one that rounding favours."""
_SPARE_STEPS = 100
_STEPS_PER_PAIR = 10
"""Policy iteration takes about as many steps as a chain has states, at worst. Far more than that
means that rounding has made it cycle."""


@helper
def _solve(P: Floats, gammas: Floats, factors: Floats, values: Floats) -> None:
    """V = (I - γP)⁻¹ r in each lane, where `P[s, :S]` is a row and `P[s, S]` its reward.

    The matrix is diagonally dominant, so LU needs no pivoting. Each pivot is the sum of the rest
    of its row (Grassmann, Taksar and Heyman), which never subtracts, so accuracy holds as γ
    nears 1. `factors` takes -L, -U, the pivots' reciprocals, and in column S each row's sum.
    """
    S = len(values)
    gamma = load(gammas, 0)
    one = splat(1.0)
    for i in range(S):
        pivot = one - gamma
        reward = load(P, i, S)
        for j in range(i):
            entry = gamma * load(P, i, j)
            for k in range(j):
                entry += load(factors, i, k) * load(factors, k, j)
            entry = entry * load(factors, j, j)
            store(entry, factors, i, j)
            pivot += entry * load(factors, j, S)
            reward += entry * load(values, j)
        store(pivot, factors, i, S)
        store(reward, values, i)
        for j in range(i + 1, S):
            entry = gamma * load(P, i, j)
            for k in range(i):
                entry += load(factors, i, k) * load(factors, k, j)
            store(entry, factors, i, j)
            pivot += entry
        store(one / pivot, factors, i, i)
    for i in range(S - 1, -1, -1):
        total = load(values, i)
        for j in range(i + 1, S):
            total += load(factors, i, j) * load(values, j)
        store(total * load(factors, i, i), values, i)


@helper
def _place(
    P: Floats, R: Floats, model: int, s: int, a: int, rows: Floats, row: int, lane: int
) -> None:
    """Copy one pair's probabilities, and then its reward, into one lane of `rows[row]`."""
    for j in range(P.shape[1]):
        rows[row, j, lane] = P[model, s, a, j]
    rows[row, P.shape[1], lane] = R[model, s, a]


@kernel("void(f8[:,:,:,::1], f8[:,:,::1], i8[::1], i4[:,::1], f8[::1], f8[:,::1])")
def evaluate(
    P: Floats, R: Floats, models: Ints, policies: Ints, gammas: Floats, out: Floats
) -> None:
    """`out[k]` = the values of `policies[k]` in model `models[k]` at `gammas[k]`."""
    S = P.shape[1]
    own = np.empty((S, S + 1, LANES))
    factors = np.empty((S, S + 1, LANES))
    values = np.empty((S, LANES))
    gamma = np.empty((1, LANES))
    for first in range(0, len(models), LANES):
        for lane in range(LANES):
            k = min(first + lane, len(models) - 1)
            gamma[0, lane] = gammas[k]
            for s in range(S):
                _place(P, R, models[k], s, policies[k, s], own, s, lane)
        _solve(own, gamma, factors, values)
        for lane in range(min(LANES, len(models) - first)):
            for s in range(S):
                out[first + lane, s] = values[s, lane]


@helper
def _gains(
    rows: Floats, own: Floats, gammas: Floats, values: Floats, tie: float, gain: Floats
) -> None:
    """`gain[s·A + a]` = Q(s, a) - V(s), less the margin of a tie. The last row is the largest."""
    S = len(values)
    A = len(rows) // S
    gamma = load(gammas, 0)
    zero = splat(0.0)
    most_paid = zero
    most_charged = zero
    for s in range(S):
        most_paid = larger(most_paid, load(own, s, S))
        most_charged = larger(most_charged, zero - load(own, s, S))
    # Rewards of both signs cancel within V, whose rounding error then exceeds eps·|V|.
    cancelled = larger(zero - most_paid, zero - most_charged) / (gamma - splat(1.0))
    largest = zero
    for s in range(S):
        for pair in range(s * A, s * A + A):
            reward = load(rows, pair, S)
            value = load(values, s)
            # Like the solve, this form takes a row to sum to 1, however its sum was rounded.
            drift = zero
            for j in range(S):
                drift += load(rows, pair, j) * (load(values, j) - value)
            margin = splat(tie) * (abs(value) + abs(reward) + cancelled)
            excess = reward + gamma * drift - (splat(1.0) - gamma) * value - margin
            store(excess, gain, pair)
            largest = larger(excess, largest)
    store(largest, gain, S * A)


class Descent(NamedTuple):
    """What `optimise` fills in. Only some discounts have all values kept, which saves memory.

    Attributes:
        policies, values: `[n, s, k]`, at the discount g whose `slots[g]` is k.
        extremes: `[n, 2, g]`, the lowest and the highest value over the states.
        distinct, owners: `[i, s]` and `[i]`, each new policy and its model. They need room for
            one at each discount.
        which: `[n, g]`, the i of each optimal policy.
    """

    policies: Ints
    values: Floats
    extremes: Floats
    distinct: Ints
    owners: Ints
    which: Ints


_f8 = numba.float64
_i4 = numba.int32
_i8 = numba.int64
_DESCENT = record(
    Descent, _i4[:, :, ::1], _f8[:, :, ::1], _f8[:, :, ::1], _i4[:, ::1], _i8[::1], _i8[:, ::1]
)


@helper
def _extremes(values: Floats, extremes: Floats) -> None:
    lowest = load(values, 0)
    highest = lowest
    for s in range(1, len(values)):
        lowest = smaller(lowest, load(values, s))
        highest = larger(highest, load(values, s))
    store(lowest, extremes, 0)
    store(highest, extremes, 1)


@kernel(_i8(_f8[:, :, :, ::1], _f8[:, :, ::1], _f8[::1], _i8[::1], _f8, _i4[:, ::1], _DESCENT))
def optimise(
    P: Floats, R: Floats, gammas: Floats, slots: Ints, tie: float, start: Ints, out: Descent
) -> int:
    """Fill `out` from the last discount to the first. `slots[g]` is -1 if g is not to be kept.

    Each discount starts from the policy of the one before, and keeps its action unless another is
    better by the relative margin `tie`. A lane moves on when its own policy is stable, whatever its
    neighbours do. Returns the number of distinct policies, or -1 if a model did not converge.
    """
    policies, optimal, all_extremes, distinct, owners, which = out
    n, S, A = R.shape
    rows = np.empty((S * A, S + 1, LANES))
    gain = np.empty((S * A + 1, LANES))
    own = np.empty((S, S + 1, LANES))
    factors = np.empty((S, S + 1, LANES))
    values = np.empty((S, LANES))
    extremes = np.empty((2, LANES))
    gamma = np.empty((1, LANES))
    policy = np.empty((S, LANES), np.int32)
    position = np.empty(LANES, np.int64)  # Each lane's place in `gammas`, and -1 once it is done.
    steps = np.empty(LANES, np.int64)
    n_distinct = 0
    for first in range(0, n, LANES):
        width = min(LANES, n - first)
        n_unfinished = width
        for lane in range(LANES):
            model = min(first + lane, n - 1)
            position[lane] = len(gammas) - 1
            gamma[0, lane] = gammas[-1]
            steps[lane] = 0
            for s in range(S):
                policy[s, lane] = start[model, s]
                _place(P, R, model, s, start[model, s], own, s, lane)
                for a in range(A):
                    _place(P, R, model, s, a, rows, s * A + a, lane)
        while n_unfinished:
            _solve(own, gamma, factors, values)
            _gains(rows, own, gamma, values, tie, gain)
            _extremes(values, extremes)
            for lane in range(width):
                g = position[lane]
                model = first + lane
                can_improve = gain[S * A, lane] > 0
                if g >= 0 and can_improve:
                    steps[lane] += 1
                    if steps[lane] > _SPARE_STEPS + _STEPS_PER_PAIR * S * A:
                        return -1
                    for s in range(S):
                        best = 0
                        for a in range(1, A):
                            if gain[s * A + a, lane] > _CLEAR_LEAD * gain[s * A + best, lane]:
                                best = a
                        if gain[s * A + best, lane] > 0:
                            policy[s, lane] = best
                            _place(P, R, model, s, best, own, s, lane)
                elif g >= 0:
                    for s in range(S if slots[g] >= 0 else 0):
                        policies[model, s, slots[g]] = policy[s, lane]
                        optimal[model, s, slots[g]] = values[s, lane]
                    all_extremes[model, 0, g] = extremes[0, lane]
                    all_extremes[model, 1, g] = extremes[1, lane]
                    if steps[lane] or g == len(gammas) - 1:
                        for s in range(S):
                            distinct[n_distinct, s] = policy[s, lane]
                        owners[n_distinct] = model
                        which[model, g] = n_distinct
                        n_distinct += 1
                    else:
                        which[model, g] = which[model, g + 1]
                    position[lane] = g - 1
                    gamma[0, lane] = gammas[max(g - 1, 0)]
                    steps[lane] = 0
                    if g == 0:
                        n_unfinished -= 1
    return n_distinct
