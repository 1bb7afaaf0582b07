"""Finds the columns of an unnamed state that may only be known after the action.

No log can prove that. A column that steers the action looks much like one that follows from it,
so each sign here is one that is rare in columns that precede the action, and leads to a question.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from study.core.arrays import Floats, Ints
from study.core.errors import InputError
from study.core.wording import listed
from study.readers.logs.evidence import ranks, sampled
from study.readers.logs.log import Log

_OUTCOME_WORDS = re.compile(
    r"\b(after|next|post|future|final|outcome|result|reward|payoff|revenue|profit|sold|sales"
    r"|churn(ed)?|fail(ed|ure)|success|convert(ed)?|conversion|click(ed)?|purchased|accepted"
    r"|died|death|survived|readmitted|(action|treatment) cost|cost of)\b"
)
_EARLIER_WORDS = re.compile(
    r"\b(prev(ious)?|last|lag(ged)?|past|prior|before|pre|yesterday|since|cum(ulative)?|so far"
    r"|to date|ytd|history|rolling|avg|average|mean|forecast|expected|predicted|planned|risk"
    r"|score|target|code|region)\b"
)
_MOST_ROWS = 10_000
_MOST_CELLS = 900_000
_FEWEST_ROWS = 30
_FEWEST_EPISODES = 20
_MOST_LEVELS = 8
"""A column's commonest values get an indicator each."""
_EXPECTED_ROWS = 15
"""By chance, a kind of row that is expected so often is hardly ever absent."""
_STANDARD_ERRORS = 5
_MOST_OF_REWARD = {True: 0.7, False: 0.9}
"""The share of the reward's variance that raises a doubt, by whether steps follow one another."""
_LASTING = 0.35
"""The partial correlation of a column with its next value, above which it acts like a state."""
Found = Iterator[tuple[str, str]]
"""Columns, each with the sign that it shows."""


def ask_about_leaks(log: Log, known_before: Sequence[str]) -> None:
    """One question names every column in doubt."""
    if set(log.state_columns) <= set(known_before):
        return
    found = [(name, "is named like an outcome") for name in log.state_columns if _is_outcome(name)]
    if len(log.state) >= _FEWEST_ROWS:
        steps = _Steps(log)
        for signs in (_foretell, _copy_outcomes, _settled, _tell_ends, _react, _tell_rewards):
            found += signs(steps)
    doubts = {name: sign for name, sign in reversed(found) if name not in known_before}
    if names := [name for name in log.state_columns if name in doubts]:
        raise InputError(
            "Some columns may only be known after the action, and a policy that used one would "
            f"show a false gain: {listed([f'{name} {doubts[name]}' for name in names], 30)}. If "
            f"so, give --column after={','.join(names)}. Move those that are known before the "
            "action to --column before=NAME,NAME."
        )


def _words(name: str) -> str:
    return " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)).lower()


def _is_outcome(name: str) -> bool:
    return bool(_OUTCOME_WORDS.search(_words(name))) and not _EARLIER_WORDS.search(_words(name))


class _Steps:
    """A sample of steps, each with its neighbours. A step stands in for a neighbour that it lacks.

    `table` and `numbers` hold the rows before the steps, then their own, then those after them.
    """

    def __init__(self, log: Log) -> None:
        self.log, self.names = log, log.state_columns
        self.rows = sampled(len(log.state), min(_MOST_ROWS, _MOST_CELLS // len(self.names)))
        goes_on = np.diff(log.episode, append=-1) == 0
        self.has_past, self.has_next = np.roll(goes_on, 1)[self.rows], goes_on[self.rows]
        self.earlier, self.later = self.rows - self.has_past, self.rows + self.has_next
        self.action, self.reward = log.action[self.rows], np.nan_to_num(log.reward[self.rows])
        every = np.concatenate([self.earlier, self.rows, self.later])
        if log.is_raw:
            table = log.observations.iloc[every]
        else:
            table = replace(log, source_row=log.source_row[every]).rows
        self.table = table[list(self.names)].reset_index(drop=True)
        self.now = self.table.iloc[len(self.rows) : 2 * len(self.rows)]
        self.numbers = np.column_stack([_numbers(column) for _, column in self.table.items()])


def _foretell(steps: _Steps) -> Found:
    """A column that is another's next value, or its change until then."""
    if steps.has_next.sum() < _FEWEST_ROWS:
        return
    now, later = (each[steps.has_next] for each in np.split(steps.numbers, 3)[1:])
    across = _unexplained(now, later)
    alike = np.minimum(_unexplained(now, now), across.diagonal())
    # An earlier action that is still on its way foretells the next row too.
    previous = np.where(steps.has_past, steps.log.action[steps.earlier] + 1, 0)[steps.has_next]
    is_new = np.array([[_share_within(column, previous) > 0.2] for column in now.T])
    is_blank = steps.now.isna().to_numpy()
    is_lag = is_blank[~steps.has_past].all(axis=0) & (~steps.has_past).any()
    is_lag |= [bool(_EARLIER_WORDS.search(_words(name))) for name in steps.names]
    for i, j in np.argwhere((across < 0.1 * alike) & (alike > 1e-6) & is_new & ~is_lag):
        yield steps.names[i], f"matches {steps.names[j]} of the next row"
    for i, j in np.argwhere((_unexplained(now, later - now) < 0.05) & is_new):
        if i != j and across[i, i] > 0.6:  # A velocity lasts.
            yield steps.names[i], f"matches the coming change in {steps.names[j]}"


def _copy_outcomes(steps: _Steps) -> Found:
    log, now = steps.log, np.split(steps.numbers, 3)[1]
    reward = pd.Series(np.nan_to_num(log.reward))
    ended = pd.Series(log.successor == log.n_states).groupby(log.episode)
    outcomes = {"the reward": reward, "the next reward": reward.groupby(log.episode).shift(-1)}
    if log.episode[-1] >= _FEWEST_EPISODES:
        outcomes |= {
            "the episode's total reward": reward.groupby(log.episode).transform("sum"),
            "the rewards to come": reward[::-1].groupby(log.episode[::-1]).cumsum()[::-1],
            "how the episode ends": ended.transform("any"),
            "the episode's length": ended.transform("size"),
            "the steps to come": ended.cumcount(ascending=False),
        }
    # What the step or the last reward tells already is no news, though a column may repeat it.
    paid = np.where(steps.has_past, reward.to_numpy()[steps.earlier], np.nan)
    known = np.column_stack([log.step[steps.rows], paid])
    for what, outcome in outcomes.items():
        target = outcome.to_numpy(float)[steps.rows, None]
        if (rows := ~np.isnan(target[:, 0])).sum() >= _FEWEST_ROWS:
            bar = 0.05 * _unexplained(known[rows], target[rows]).min() - 1e-9
            for i in np.flatnonzero(_unexplained(now[rows], target[rows]) < bar):
                yield steps.names[i], f"matches {what}"


def _settled(steps: _Steps) -> Found:
    """A threshold on a column of any usual shape leaves more spread within each action."""
    action = steps.action
    n_rows = np.bincount(action)
    for name, column in steps.now.items():
        is_given, values = column.notna().to_numpy(), _numbers(column)
        if is_given.sum() >= _FEWEST_ROWS:
            bar = 1 / (4 * len(np.unique(action[is_given])) ** 2)
            if _share_within(values[is_given], action[is_given]) < bar:
                yield str(name), "is settled by the action"
        is_filled = is_given & (values != 0)
        for filled in (is_given, is_filled):
            is_never = (np.bincount(action, filled) == 0) & (n_rows > 0)
            if n_rows[is_never].sum() * filled.mean() >= _EXPECTED_ROWS:
                yield str(name), "is filled only for some actions"


def _tell_ends(steps: _Steps) -> Found:
    """A value after which episodes always end, unless the row before it shows that already."""
    log = steps.log
    ends = (log.successor == log.n_states)[steps.rows]
    if not 0 < ends.mean() < 0.5:
        return
    fewest = max(0.1 * ends.sum(), np.log(1e-5 / len(steps.names)) / np.log(ends.mean()))
    for name, column in steps.table.items():
        _, now, _ = np.split(_levels(column), 3)
        marks = np.bincount(now, ends) >= np.maximum(fewest, 0.95 * np.bincount(now))
        is_marked = marks[now]
        if is_marked.any():
            codes, _ = pd.factorize(column.iloc[: len(now)], use_na_sentinel=False)
            has_same_past = np.isin(codes, codes[is_marked & steps.has_past]) & steps.has_past
            counts_down = len(np.unique(codes[is_marked])) == 1 and has_same_past.any()
            if not (counts_down and is_marked[has_same_past].mean() > 0.9):
                yield str(name), "tells which steps end an episode"


def _react(steps: _Steps) -> Found:
    """Weighted by 1/p, an action's rows of some value are at most as many as all such rows."""
    if steps.log.propensity is None:
        return
    weight, n_actions = 1 / steps.log.propensity[steps.rows], steps.log.n_actions
    for name, column in steps.now.items():
        level = _levels(column)
        pair, pairs = pd.factorize(level * n_actions + steps.action)
        n_rows = np.bincount(level)[pairs // n_actions]
        error = np.sqrt(np.bincount(pair, weight * (weight - 1)))
        if (np.bincount(pair, weight) > 1.02 * n_rows + _STANDARD_ERRORS * error + 1).any():
            yield str(name), "goes with the action more than the propensities allow"


def _tell_rewards(steps: _Steps) -> Found:
    """A column that explains most of what is left of the reward, and is gone by the next row.

    A state that sets the reward lasts. In a log of single steps nothing does, so there the column
    must explain nearly all.
    """
    log, n_rows = steps.log, len(steps.rows)
    is_rich = n_rows > 50 * len(steps.names) and len(steps.names) <= 50
    blocks = [np.split(_basis(column, is_rich), 3) for _, column in steps.table.items()]
    actions = [_indicators(_levels(pd.Series(log.action[i]))) for i in (steps.rows, steps.earlier)]
    paid = np.nan_to_num(log.reward[steps.earlier])
    past = np.column_stack([*(block[0] for block in blocks), actions[1], _scaled(paid)])
    known = np.column_stack(
        [np.ones(n_rows), actions[0], steps.has_past, past * steps.has_past[:, None]]
    )
    now = np.column_stack([block[1] for block in blocks])
    owner = np.repeat(np.arange(len(blocks)), [block[1].shape[1] for block in blocks])
    if n_rows < 2 * (known.shape[1] + len(owner)):
        return
    yield from _echo_reward(steps, known)
    inner = steps.has_next & steps.has_past
    is_sequential = bool(inner.sum() > 2 * known.shape[1] + _FEWEST_ROWS)
    is_fleeting = np.ones(len(blocks), bool)
    if is_sequential:
        pairs = np.column_stack([block[i][:, 0] for i in (1, 2) for block in blocks])
        new, following = np.split(_left(pairs[inner], known[inner]), 2, axis=1)
        carried = np.array(
            [_scaled(x) @ _scaled(y) for x, y in zip(new.T, following.T, strict=True)]
        )
        is_fleeting = (carried < _LASTING * len(new)) & (new.var(axis=0) > 1e-3)
    by_reward = np.lexsort((np.random.default_rng(0).random(n_rows), steps.reward))
    for i in np.flatnonzero(is_fleeting):
        codes, distinct = pd.factorize(steps.now.iloc[by_reward, i], use_na_sentinel=False)
        is_mixed = n_rows - np.bincount(codes).max() >= _EXPECTED_ROWS
        if is_mixed and np.count_nonzero(np.diff(codes)) < len(distinct) <= _MOST_LEVELS:
            yield steps.names[i], "is settled by the reward"
    left = _left(np.column_stack([now, _scaled(steps.reward)]), known)
    # Two leaks would hide each other, so each is also tried without the other fleeting columns.
    is_tried = is_fleeting[owner]
    left = _left(left[:, np.append(is_tried, True)], left[:, :-1][:, ~is_tried])
    now, reward, owner = left[:, :-1], left[:, -1], owner[is_tried]
    if reward.var() < 1e-6:
        return
    inverse = np.linalg.inv(now.T @ now + 1e-6 * n_rows * np.eye(len(owner)))
    slopes = inverse @ (now.T @ reward)
    unexplained = np.sum((reward - now @ slopes) ** 2) + 1e-6 * n_rows
    for i in np.flatnonzero(is_fleeting):
        own = owner == i
        lost = slopes[own] @ np.linalg.solve(inverse[np.ix_(own, own)], slopes[own])
        alone = 1 - _left(reward, now[:, own]).var() / reward.var()
        if max(alone, lost / (lost + unexplained)) > _MOST_OF_REWARD[is_sequential]:
            yield steps.names[i], "explains most of what is left of the reward"


def _echo_reward(steps: _Steps, known: Floats) -> Found:
    """The action and the past explain the reward, but nothing else of a noisy copy of it."""
    reward = _scaled(steps.reward)[:, None]
    now = np.column_stack([*map(_scaled, np.split(steps.numbers, 3)[1].T)])
    rest = _left(now, reward)
    both = np.column_stack([rest, reward])
    *explained, of_reward = 1 - _left(both, known).var(axis=0) / (both.var(axis=0) + 1e-12)
    by_chance = 1.5 * known.shape[1] / len(known) + 0.005
    is_echo = (np.array(explained) < by_chance) & (rest.var(axis=0) < now.var(axis=0) / 2)
    for i in np.flatnonzero(is_echo & (of_reward > 0.2 + 2 * by_chance)):
        yield steps.names[i], "looks like the reward with some noise"


def _numbers(column: pd.Series) -> Floats:
    return column.to_numpy(float, na_value=np.nan) if column.dtype.kind in "biuf" else ranks(column)


def _levels(column: pd.Series) -> Ints:
    """0 for a missing cell. Then quarters of many numbers, or else the commonest values."""
    codes, distinct = pd.factorize(column)
    if len(distinct) > _MOST_LEVELS and column.dtype.kind in "iuf":
        return np.where(codes < 0, 0, np.ceil(4 * ranks(column)).astype(int))
    place = np.argsort(np.argsort(-np.bincount(codes + 1)[1:], kind="stable"))
    return np.append(np.minimum(place, _MOST_LEVELS) + 1, 0)[codes]


def _indicators(levels: Ints) -> Floats:
    return 1.0 * (levels[:, None] == np.unique(levels))


def _basis(column: pd.Series, is_rich: bool) -> Floats:
    """The column as a number and, if there are rows enough, its square and its levels."""
    values = _scaled(_numbers(column))
    if not is_rich:
        return values[:, None]
    return np.column_stack([values, _scaled(values**2), _indicators(_levels(column))[:, 1:]])


def _scaled(values: Floats) -> Floats:
    """With mean 0 and variance 1, and 0 for a missing value."""
    is_given = ~np.isnan(values)
    values = np.nan_to_num(values) / (np.abs(values[is_given]).max(initial=0) or 1)
    values = is_given * (values - values.sum() / max(is_given.sum(), 1))
    return values / values.std() if values.std() > 1e-12 else 0 * values


def _left(values: Floats, given: Floats) -> Floats:
    """The residuals of a linear regression."""
    gram = given.T @ given + 1e-9 * len(given) * np.eye(given.shape[1])
    return values - given @ np.linalg.solve(gram, given.T @ values)


def _unexplained(first: Floats, second: Floats) -> Floats:
    """1 - r² between each column of the first and each of the second."""
    first, second = (np.column_stack([*map(_scaled, each.T)]) for each in (first, second))
    return 1 - (first.T @ second / len(first)) ** 2


def _share_within(values: Floats, groups: Ints) -> float:
    """The share of the variance that is within groups. It is 1 if there is none."""
    values = _scaled(values)
    totals = np.bincount(groups, values)
    return float(1 - (totals**2 / np.bincount(groups).clip(1)).sum() / max(len(values), 1))
