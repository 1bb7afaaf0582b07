"""What a policy on the windows of `windows.py` truly earns in the POMDP.

This is value iteration on `LANES` states at once, which ends by the same bracket as planning there.
"""

from typing import NamedTuple

import numpy as np
from numba import f8, i8, types

from study.core.arrays import Floats, Ints
from study.kernels import helper, kernel
from study.kernels.lanes import larger, store
from study.kernels.windows import ACCURACY, LANES, WINDOWS, WORLD, Windows, World, load, splat


class _Blocks(NamedTuple):
    """A world with its states s in blocks of `LANES`. Spare lanes repeat the last state.

    `R[a, b]` and `sensors[a, o, b]` are vectors over s. Action a and block b have the entries from
    `first[a·B + b]` on, each a `successor` s' and the vector `moves` of γ P(s' | s, a).
    """

    R: Floats
    sensors: Floats
    first: Ints
    successor: Ints
    moves: Floats


@helper
def _in_blocks(world: World, discount: float) -> _Blocks:
    S, A = world.R.shape
    n_symbols = world.sensors.shape[2]
    B = (S + LANES - 1) // LANES
    R = np.empty((A, B, LANES))
    sensors = np.empty((A + 1, n_symbols, B, LANES))
    for padded in range(B * LANES):
        b, lane = divmod(padded, LANES)
        s = min(padded, S - 1)
        for a in range(A + 1):
            for o in range(n_symbols):
                sensors[a, o, b, lane] = world.sensors[a, s, o]
        for a in range(A):
            R[a, b, lane] = world.R[s, a]
    first = np.zeros(A * B + 1, np.int64)
    successor = np.empty(len(world.successor), np.int64)
    moves = np.zeros((len(successor), LANES))
    place = np.full(S, -1)
    n_entries = 0
    for block in range(A * B):
        a, b = divmod(block, B)
        for lane in range(LANES):
            pair = min(b * LANES + lane, S - 1) * A + a
            for e in range(world.first[pair], world.first[pair + 1]):
                reached = world.successor[e]
                if place[reached] < first[block]:
                    place[reached] = n_entries
                    successor[n_entries] = reached
                    n_entries += 1
                moves[place[reached], lane] += discount * world.probability[e]
        first[block + 1] = n_entries
    return _Blocks(R, sensors, first, successor, moves)


@helper
def _reached(windows: Windows, policy: Ints, n_known: int) -> tuple[Ints, Ints]:
    """The first `n_known` contexts and all that the policy leads to, and `onward[i, o]` among them.

    An observation that cannot come leads to place 1.
    """
    n_contexts, n_symbols = windows.history.shape
    contexts = np.empty(n_contexts, np.int64)
    place = np.full(n_contexts, -1)
    onward = np.ones((n_contexts, n_symbols), np.int64)
    for c in range(n_known):
        contexts[c] = c
        place[c] = c
    count = n_known
    i = 0
    while i < count:
        for o in range(n_symbols):
            h = windows.history[contexts[i], o]
            if h >= 0:
                following = windows.context[h, policy[h]]
                if place[following] < 0:
                    place[following] = count
                    contexts[count] = following
                    count += 1
                onward[i, o] = place[following]
        i += 1
    return contexts[:count], onward


@helper
def _evaluate(blocks: _Blocks, actions: Ints, onward: Ints, discount: float) -> Floats:
    """`Q[i, s]`, for i ≥ 1: the value of taking `actions[i]` in s and so reaching place i."""
    B = blocks.R.shape[1]
    n_symbols = onward.shape[1]
    R, sensors, first, successor, moves = blocks
    Q = np.zeros((len(actions), B, LANES))
    arrival = np.empty((len(actions), B, LANES))
    arrival_by_state = arrival.reshape(len(actions), B * LANES)
    change = np.empty((2, LANES))
    while True:
        for i in range(1, len(actions)):
            a = actions[i]
            for b in range(B):
                expected = splat(0.0)
                for o in range(n_symbols):
                    expected += load(sensors, a, o, b) * load(Q, onward[i, o], b)
                store(expected, arrival, i, b)
        rise = splat(-np.inf)
        fall = splat(-np.inf)
        for i in range(1, len(actions)):
            a = actions[i]
            for b in range(B):
                value = load(R, a, b)
                block = np.uint64(a * B + b)
                for e in range(np.uint64(first[block]), np.uint64(first[block + np.uint64(1)])):
                    value += load(moves, e) * splat(arrival_by_state[i, np.uint64(successor[e])])
                before = load(Q, i, b)
                rise = larger(rise, value - before)
                fall = larger(fall, before - value)
                store(value, Q, i, b)
        store(rise, change, 0)
        store(fall, change, 1)
        most_rise = -np.inf
        most_fall = -np.inf
        for lane in range(LANES):
            most_rise = max(most_rise, change[0, lane])
            most_fall = max(most_fall, change[1, lane])
        if discount * (most_rise + most_fall) <= 2 * ACCURACY:
            to_come = discount / (1 - discount) * (most_rise - most_fall) / 2
            return Q.reshape(len(actions), B * LANES) + to_come


@kernel(types.void(WORLD, WINDOWS, i8[:, ::1], f8, f8[::1]))
def score(world: World, windows: Windows, policies: Ints, discount: float, returns: Floats) -> None:
    """Fill the true `returns[p]` of `policies[p, h]`.

    A policy that acts as the one before it, wherever it can get to, has the very same return.
    """
    S, A = world.R.shape
    blocks = _in_blocks(world, discount)
    previous = np.empty(0, np.int64)
    total = 0.0
    for p in range(len(policies)):
        contexts, onward = _reached(windows, policies[p], 1)
        actions = windows.last_action[contexts]
        graph = np.concatenate((actions, onward[: len(contexts)].ravel()))
        if not np.array_equal(graph, previous):
            Q = _evaluate(blocks, actions, onward, discount)
            total = 0.0
            for s in range(S):
                for o in range(onward.shape[1]):
                    total += world.start[s] * world.sensors[A, s, o] * Q[onward[0, o], s]
        returns[p] = total
        previous = graph


@kernel(types.void(WORLD, WINDOWS, i8[::1], f8, f8[:, ::1]))
def true_values(
    world: World, windows: Windows, policy: Ints, discount: float, values: Floats
) -> None:
    """Fill `values[h, s]` of `policy[h]`, for every history."""
    _, onward = _reached(windows, policy, len(windows.history))
    Q = _evaluate(_in_blocks(world, discount), windows.last_action, onward, discount)
    for h in range(len(policy)):
        for s in range(values.shape[1]):
            values[h, s] = Q[windows.context[h, policy[h]], s]
