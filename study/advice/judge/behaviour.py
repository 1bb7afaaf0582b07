"""The behaviour policy: how likely each logged action was, given all that seems to have steered it.

It is a log-linear model of tables, fitted by iterative proportional fitting. The first table is the
state's. A covariate's table joins if the actions depend on it beyond chance, and so does that of a
covariate within each state, or of two covariates together.

Logged probabilities come first, or for raw columns those of a regression. Rows are weighted by
their inverse, after which nothing should predict the action. The model then only corrects them
where they were wrong.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import combinations
from math import log as ln
from typing import NamedTuple

import numpy as np
import pandas as pd

from study.advice.judge.covariates import Covariate, dependence, is_by_unit
from study.core.arrays import Bools, Floats, Ints, group_sums
from study.readers.logs import Log

MOST_GROUPS = 8
"""Covariates are fitted for the commonest actions, and the rest share one group."""
_FALSE_ALARMS = 0.005
"""A needless table costs little, since the estimate is only adjusted for it."""
_MOST_TABLES = 10
_MOST_PAIRED = 30
_PAIRED_ROWS = 50_000
_SWEEPS = 8
_STRATUM_RATIO = 3
"""Rows whose fitted probability of an action is within this factor stand in for one another."""
_N_STRATA = 20
_LEAST_FITTED = 0.003
"""An action that a regression finds less likely in a row has no support there."""
_ALL = slice(None)


class _Table(NamedTuple):
    """The cells of one or two columns of codes."""

    covariates: tuple[Covariate, ...]
    first: Ints
    second: Ints | None = None

    def codes(self, rows: slice = _ALL) -> Ints:
        first = self.first[rows].astype(np.intp)
        if self.second is None:
            return first
        return first * (int(self.second[rows].max()) + 1) + self.second[rows]

    def is_like(self, other: "_Table") -> bool:
        return self.first is other.first and self.second is other.second


class Behaviour:
    """Attributes:

    covariates: Those that the actions depend on, the strongest first.
    imbalance: For each of the others, the log p-value of its being independent of the actions.
    group: Each action's group.
    taken: Each row's group.
    inverse: For each row, one over the probability of the action that was taken.
    """

    def __init__(self, log: Log, candidates: Sequence[Covariate], fitted: Floats | None) -> None:
        """`fitted[action, row]` holds a regression's probabilities."""
        if fitted is not None and log.propensity is None:
            own = fitted[log.action, np.arange(len(log.action))].astype(float)
            log = replace(log, propensity=own.clip(_LEAST_FITTED, 1 - _LEAST_FITTED))
        self._log, self._fitted = log, fitted
        rank = np.argsort(np.argsort(-np.bincount(log.action, minlength=log.n_actions)))
        self.group = np.minimum(rank, MOST_GROUPS - 1).astype(np.int16)
        self.n_groups = int(self.group.max()) + 1
        self.taken = self.group[log.action]
        self._weight = np.ones(len(log.state)) if log.propensity is None else 1 / log.propensity
        means = group_sums(log.state, self._weight, 0) / np.maximum(np.bincount(log.state), 1)
        self._weight /= means[log.state]
        self.imbalance: dict[Covariate, float] = {}
        tables = [_Table((), log.state)]
        self._fit(tables)
        while len(tables) <= _MOST_TABLES and (table := self._strongest(candidates, tables)):
            tables.append(table)
            self._fit(tables)
        self.covariates = list(dict.fromkeys(each for t in tables for each in t.covariates))
        self._calibrate()

    def chances(self, groups: Ints | int, rows: Ints | slice = _ALL) -> Floats:
        return self._chances[self._kind[rows], groups]

    def residuals(self, groups: Ints | int, rows: Ints | slice = _ALL) -> Floats:
        """Whether the group was taken less its chance, in the row's weight."""
        return self._weight[rows] * ((self.taken[rows] == groups) - self.chances(groups, rows))

    def supports(self, rows: Ints, actions: Ints) -> Bools:
        """Whether the log has similar rows in which those actions were taken."""
        log = self._log
        is_seen = self._is_seen[self._kind[rows], self.group[actions]]
        was_possible = log.propensity is None or (
            (log.propensity[rows] < 1) | (actions == log.action[rows])
        )
        if self._fitted is not None:
            is_seen &= self._fitted[actions, rows] >= min(_LEAST_FITTED, 0.05 / log.n_actions)
        return self._is_tried[log.state[rows], actions] & is_seen & was_possible

    def _fit(self, tables: list[_Table]) -> None:
        """Rows that share all their codes are of one kind, and are fitted as one."""
        n_groups = self.n_groups
        self._kind = kind = reduce(_joint, (table.codes() for table in tables))
        n_kinds = int(kind.max()) + 1
        example = np.zeros(n_kinds, int)
        example[kind] = np.arange(len(kind))
        seen = group_sums(kind * n_groups + self.taken, self._weight, n_kinds * n_groups)
        seen = seen.reshape(n_kinds, n_groups)
        totals = seen.sum(axis=1, keepdims=True)
        chances = np.full(seen.shape, 1 / n_groups)
        codes = [table.codes()[example] for table in tables]
        margins = [_by_code(each, seen) for each in codes]
        for _ in range(_SWEEPS if len(tables) > 1 else 1):
            for each, margin in zip(codes, margins, strict=True):
                chances *= (margin / np.maximum(_by_code(each, chances * totals), 1e-300))[each]
                chances /= np.maximum(chances.sum(axis=1, keepdims=True), 1e-300)
        self._chances = chances

    def _scores(self) -> tuple[Floats, Floats]:
        """`[group, row]`, residuals and their variances. The first group adds nothing to them."""
        log = self._log
        residuals, variances = np.empty((2, self.n_groups - 1, len(log.state)), np.float32)
        rows_of_draw = np.bincount(log.unit)[log.unit] if is_by_unit(log) else 1
        for k in range(self.n_groups - 1):
            residuals[k] = self.residuals(k + 1)
            chances = self.chances(k + 1)
            variance = chances * (1 - chances) if log.propensity is None else residuals[k] ** 2
            variances[k] = rows_of_draw * variance
        return residuals, variances

    def _strongest(self, candidates: Sequence[Covariate], tables: list[_Table]) -> _Table | None:
        """Simpler tables come first, so that a pair joins only for what is its own."""
        residuals, variances = self._scores()
        singles = [_Table((each,), each.bins) for each in candidates]
        rows = slice(None, None, 1 + len(self.taken) // _PAIRED_ROWS)
        for family, some in ((singles, _ALL), (self._pairs_of(candidates), rows)):
            best, least, n_tried = None, 0.0, 0
            scores = [np.ascontiguousarray(each[:, some]) for each in (residuals, variances)]
            for table in family:
                if not any(map(table.is_like, tables)):
                    n_tried += 1
                    log_p = dependence(table.codes(some), *scores)
                    if family is singles:
                        self.imbalance[table.covariates[0]] = log_p
                    if log_p < least:
                        best, least = table, log_p
            if least < ln(_FALSE_ALARMS / max(n_tried, 1) ** 0.5):
                return best
        return None

    def _pairs_of(self, candidates: Sequence[Covariate]) -> Iterator[_Table]:
        for each in candidates:
            for bins in (each.coarse_bins, each.bins)[: 1 + each.is_number]:
                yield _Table((each,), self._log.state, bins)
        for first, second in combinations(candidates[:_MOST_PAIRED], 2):
            yield _Table((first, second), first.coarse_bins, second.coarse_bins)

    def _calibrate(self) -> None:
        """Scale the fitted probabilities, so that they match the counts in each stratum."""
        log = self._log
        strata = _stratum(self._chances) + _N_STRATA * np.arange(self.n_groups)
        place = strata[self._kind, self.taken]
        seen = group_sums(place, self._weight, self.n_groups * _N_STRATA)
        totals = group_sums(self._kind, self._weight, 0)[:, None]
        expected = group_sums(strata.ravel(), (totals * self._chances).ravel(), len(seen))
        self._is_seen = seen[strata] > 0
        own = self.chances(self.taken) * seen[place] / expected[place]
        # Within its group, an action has the share that it has in the state.
        by_pair = group_sums(log.pair, self._weight, log.n_states * log.n_actions)
        self._is_tried = by_pair.reshape(log.n_states, -1) > 0
        in_group = log.state * np.int64(self.n_groups) + self.taken
        share = by_pair[log.pair] / group_sums(in_group, self._weight, 0)[in_group]
        self.inverse = self._weight / (own * share)


def _joint(first: Ints, second: Ints) -> Ints:
    return pd.factorize(first * (int(second.max()) + 1) + second)[0]


def _by_code(codes: Ints, values: Floats) -> Floats:
    return np.column_stack([group_sums(codes, column, 0) for column in values.T])


def _stratum(chances: Floats) -> Ints:
    depth = -np.log(np.maximum(chances, 1e-300)) / ln(_STRATUM_RATIO)
    return np.minimum(depth, _N_STRATA - 1).astype(int)
