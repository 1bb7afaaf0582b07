"""Two kinds of fitted Q iteration on raw columns. They share no code with `recommend`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import block_diag
from scipy.spatial.distance import cdist

from study.core.arrays import Floats

_Scores = Callable[[Floats], Floats]
"""From coded rows to a number for each row and action."""
_N_LANDMARKS = 150
_LEAST_RELEVANCE = 0.004


class Steps:
    """A log as numbers. An episode's last row is left out if it was cut off."""

    def __init__(self, log: pd.DataFrame, columns: list[str], discount: float) -> None:
        self.columns, self.discount = columns, discount
        text = log[columns].select_dtypes(exclude=["number", "bool"])
        self.levels = {name: pd.Index(text[name].dropna().unique()) for name in text}
        continues = log["episode"].diff(-1).eq(0).to_numpy()
        kept = np.flatnonzero(continues | log["terminated"])
        coded = self.code(log)
        self.rows, self.following = coded[kept], coded[kept + continues[kept]]
        self.continues = continues[kept]
        self.action, self.labels = pd.factorize(log["action"].to_numpy()[kept], sort=True)
        self.taken = self.action[:, None] == np.arange(len(self.labels))
        self.reward = log["reward"].to_numpy()[kept]
        self.weight = discount ** log["step"].to_numpy()[kept] / log["episode"].nunique()

    def code(self, rows: pd.DataFrame) -> Floats:
        """A category becomes its number, or -1 if it is missing or new."""
        codes = {name: levels.get_indexer(rows[name]) for name, levels in self.levels.items()}
        return np.column_stack([codes.get(name, rows[name]) for name in self.columns]).astype(float)

    def targets(self, next_values: Floats) -> Floats:
        return self.reward + self.discount * self.continues * next_values


@dataclass(frozen=True)
class Greedy:
    """The policy that takes the action with the highest score."""

    steps: Steps
    scores: _Scores
    promise: float = np.nan
    """What it gains over the logger by its own action values, within the logged steps."""

    def __call__(self, rows: pd.DataFrame) -> Any:
        return self.steps.labels[self.scores(self.steps.code(rows)).argmax(axis=1)]


def _trees(rows: Floats, target: Any, n_rounds: int, **settings: Any) -> Callable[[Floats], Any]:
    import lightgbm  # It is slow to load, and most runs do not need it.

    settings |= {"max_bin": 31, "num_threads": 1, "verbose": -1, "force_col_wise": True}
    model = lightgbm.train(settings, lightgbm.Dataset(rows, target), n_rounds)
    return lambda rows: model.predict(rows, num_threads=1)


def _bans(steps: Steps, least: float) -> _Scores:
    """Minus infinity for each action that the logger takes with less than that probability."""
    task = {"objective": "multiclass", "num_class": max(2, len(steps.labels))}
    chances = _trees(steps.rows, steps.action, 25, num_leaves=6, learning_rate=0.15, **task)
    return lambda rows: np.where(chances(rows)[:, : len(steps.labels)] < least, -np.inf, 0)


def boosted(steps: Steps) -> Greedy:
    """Boosted trees for each action, among the actions that the logger takes 5% of the time."""
    bans = _bans(steps, 0.05)
    next_bans = bans(steps.following)

    def fit(target: Floats) -> _Scores:
        models = [
            _trees(steps.rows[own], target[own], 20, num_leaves=10, learning_rate=0.25)
            for own in steps.taken.T
        ]
        return lambda rows: np.column_stack([model(rows) for model in models])

    Q = fit(steps.reward)
    for _ in range(min(25, round(3 / (1 - steps.discount))) - 1):
        Q = fit(steps.targets((Q(steps.following) + next_bans).max(axis=1)))
    values = Q(steps.rows)
    advantages = (values + bans(steps.rows)).max(axis=1) - values[steps.taken]
    return Greedy(steps, lambda rows: Q(rows) + bans(rows), steps.weight @ advantages)


def kernel(steps: Steps) -> Greedy:
    """Kernel ridge regression on the relevant columns. It acts by value less a standard error."""
    bans = _bans(steps, 0.02)
    features = _kernel_features(steps)
    here, there = features(steps.rows), features(steps.following)
    n_actions, width = len(steps.labels), here.shape[1]
    # The prior ties the actions together: their own parts have a tenth of the shared variance.
    prior = np.kron(np.linalg.inv(1 + np.eye(n_actions) / 10), np.eye(width)) / 2
    grams = [here[own].T @ here[own] for own in steps.taken.T]
    covariance = np.linalg.inv(block_diag(*grams) + prior)
    blocks = np.einsum("aiaj->aij", covariance.reshape(n_actions, width, n_actions, width))

    def errors(points: Floats) -> Floats:
        return np.sqrt([((points @ block) * points).sum(axis=1) for block in blocks]).T

    next_errors, next_bans = errors(there), bans(steps.following)
    target = steps.reward
    for _ in range(round(3 / (1 - steps.discount))):
        centred = target - target.mean()
        slopes = (covariance @ ((steps.taken.T * centred) @ here).ravel()).reshape(n_actions, -1).T
        noise = (centred - (here @ slopes)[steps.taken]).std()
        values = there @ slopes + target.mean()
        best = (values - noise * next_errors + next_bans).argmax(axis=1)
        target = steps.targets(values[np.arange(len(best)), best])

    def scores(rows: Floats) -> Floats:
        points = features(rows)
        return points @ slopes - noise * errors(points) + bans(rows)

    return Greedy(steps, scores)


def _kernel_features(steps: Steps) -> Callable[[Floats], Floats]:
    """Nyström's features for a Gaussian kernel, in which relevant columns count for more."""
    medians = pd.DataFrame(steps.rows).median().fillna(0).to_numpy()

    def filled(rows: Floats) -> Floats:
        return np.where(np.isnan(rows), medians, rows)

    logged = filled(steps.rows)
    relevance = _relevance(steps, logged, filled(steps.following))
    centre, spread = logged.mean(axis=0), logged.std(axis=0) + 1e-9

    def placed(rows: Floats) -> Floats:
        parts = list(((filled(rows) - centre) / spread).clip(-4, 4).T)
        for name, levels in steps.levels.items():
            j = steps.columns.index(name)
            parts[j] = rows[:, [j]] == np.arange(len(levels))
        used = [parts[j] * relevance[j] ** 0.2 for j in np.flatnonzero(relevance)]
        return np.column_stack([np.zeros(len(rows)), *used])

    points = placed(logged)
    landmarks = np.random.default_rng(0).choice(points, _N_LANDMARKS)
    bandwidth = 2 * points.var(axis=0).sum() + 1e-12

    def similarity(points: Floats) -> Floats:
        return np.exp(-cdist(points, landmarks, "sqeuclidean") / bandwidth)

    variances, directions = np.linalg.eigh(similarity(landmarks))
    whitening = directions[:, variances > 1e-5] / np.sqrt(variances[variances > 1e-5])
    return lambda rows: similarity(placed(rows)) @ whitening


def _relevance(steps: Steps, rows: Floats, following: Floats) -> Floats:
    """How well each column predicts the action, the reward, the ending or a relevant column."""
    splines = []
    for column in rows.T:
        knots = np.unique(np.percentile(column, [0, 25, 50, 75, 100]))
        splines.append(np.minimum(column[:, None], knots[1:]) / (column.std() + 1e-9))
    owner = np.repeat(np.arange(len(splines)), [spline.shape[1] for spline in splines])

    def explained(outcomes: Floats, extra: Any, kept: Any = slice(None)) -> Floats:
        """`[column, outcome]`: the share of variance that it alone explains, if beyond chance."""
        design = np.column_stack([*splines, extra])[kept]
        design, outcomes = design - design.mean(axis=0), outcomes[kept] - outcomes[kept].mean(0)
        inverse = np.linalg.inv(design.T @ design + 1e-6 * np.eye(design.shape[1]))
        slopes = inverse @ (design.T @ outcomes)
        noise = (outcomes - design @ slopes).var(axis=0) + 1e-12
        squares = np.zeros((len(splines), outcomes.shape[1]))
        for j in np.unique(owner):
            own = np.flatnonzero(owner == j)
            gained = (slopes[own] * np.linalg.solve(inverse[np.ix_(own, own)], slopes[own])).sum(0)
            squares[j] = gained * (gained > (len(own) + 16) * noise)
        return squares / ((outcomes**2).sum(axis=0) + 1e-12)

    ends = ~steps.continues & ((~steps.continues).sum() > 10)
    of_outcomes = explained(np.column_stack([steps.reward, ends]), steps.taken)
    direct = np.hstack([of_outcomes, explained(steps.action[:, None], np.ones(len(rows)))])
    relevance = (direct / (direct.max(axis=0) + 1e-12) * [1, 1, 0.5]).max(axis=1)
    if steps.continues.any():
        influence = np.minimum(1, 3 * explained(following, steps.taken, steps.continues))
        for _ in splines:
            relevance = np.maximum(relevance, (influence * relevance).max(axis=1))
    return relevance * (relevance > _LEAST_RELEVANCE)


RIVALS = {"boosted": boosted, "kernel": kernel}
