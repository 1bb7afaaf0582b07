"""A log cut into folds of whole units, each counted once."""

from collections.abc import Collection
from math import ceil

import numpy as np

from study.advice.logs.tally import Tally
from study.core.arrays import Floats, Ints, Rng, group_sums, power_of_two_above
from study.readers.logs.log import UNKNOWN, Log

N_FOLDS = 5
"""A policy from four fifths of a log is nearly as good as one from all of it."""
ALL_FOLDS = frozenset(range(N_FOLDS))


class Folds:
    """The tallies of any set of folds. Their size does not grow with the number of rows.

    Attributes:
        of_row: Each row's fold.
        start: The share of episodes that begin in each state, of shape (S,).
        samples: `[s, a]`, the log's own rows.
        level: What was taken off every reward. It is 0 if episodes end, since it then matters.
        scale: The power of two by which rewards were then divided, so that no square overflows.
    """

    def __init__(self, log: Log, gamma: float, balance: Floats | None, rng: Rng) -> None:
        S = log.n_states
        self.of_row = deal(log.independent_units, N_FOLDS, rng)
        first_states = log.state[log.step == 0]
        self.start = np.bincount(first_states, minlength=S) / len(first_states)
        rows = np.flatnonzero(log.successor != UNKNOWN)
        self.samples = np.bincount(log.pair[rows], minlength=S * log.n_actions).reshape(S, -1)
        successor = log.successor[rows]
        weight = np.ones(len(rows)) if balance is None else balance[rows]
        if log.duration is not None:
            # A step is discounted as the shortest is, and the rest of its discount is an ending.
            goes_on = gamma ** (log.duration[rows] - log.duration.min())
            weight = np.append(weight * goes_on, weight * (1 - goes_on))
            successor = np.append(successor, np.full(len(rows), S))
            rows = np.tile(rows, 2)
        self.has_ends = bool((successor == S).any())
        self.level = 0.0 if self.has_ends else float(np.median(log.reward))
        reward = log.reward[rows] - self.level
        self.scale = power_of_two_above(np.ptp(np.append(reward, 0)))
        self._count(self.of_row[rows], log.pair[rows], successor, reward / self.scale, weight)

    @property
    def n_transitions(self) -> int:
        """The number of distinct ones."""
        return len(self._pair)

    def _count(
        self, fold: Ints, pair: Ints, successor: Ints, reward: Floats, weight: Floats
    ) -> None:
        n_pairs = self.samples.size
        n_outcomes = len(self.samples) + 1
        # Starting from one of a pair's own rewards keeps a reward that never varies exact.
        base = np.zeros(n_pairs)
        base[pair] = reward
        rows = np.maximum(np.bincount(pair, minlength=n_pairs), 1)
        base += group_sums(pair, reward - base[pair], n_pairs) / rows
        residual = reward - base[pair]
        self._base = base.reshape(self.samples.shape)

        keys, place = np.unique(
            (pair * n_outcomes + successor) * N_FOLDS + fold, return_inverse=True
        )
        self._fold = keys % N_FOLDS
        distinct, self._transition = np.unique(keys // N_FOLDS, return_inverse=True)
        self._pair, self._successor = np.divmod(distinct, n_outcomes)
        self._sums = [
            group_sums(place, terms, len(keys))
            for terms in (weight, weight * residual, weight * residual**2)
        ]

    def tally(self, folds: Collection[int]) -> Tally:
        included = np.isin(np.arange(N_FOLDS), list(folds))[self._fold]
        count, residual, square = (
            group_sums(self._transition, sums * included, len(self._pair)) for sums in self._sums
        )
        return Tally(self._pair, self._successor, count, residual, square, self._base)[count > 0]


def deal(unit: Ints, n_folds: int, rng: Rng) -> Ints:
    """Each row's fold. Units are dealt out at random, and one that would overfill a fold is cut."""
    place = np.arange(len(unit)) - unit.searchsorted(unit)
    piece = np.cumsum(place % ceil(len(unit) / n_folds) == 0) - 1
    return (rng.permutation(piece[-1] + 1) % n_folds)[piece]
