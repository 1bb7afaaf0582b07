"""Lets the log choose a method, and keeps each fold's rows out of the choice that they judge."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations
from typing import Generic, Protocol, TypeVar

import pandas as pd

from study.advice.logs.scoring import Gain, Score

Progress = Callable[[int, int], None]
"""Is told how many parts of the work are done, and how many there are."""
Scores = dict[str, Score]
"""By the name of the method, with the default first."""
Fit = TypeVar("Fit")
Kept = TypeVar("Kept", covariant=True)


class Learner(Protocol[Fit, Kept]):
    """Makes a policy by each of its methods from some folds of a log, and scores it on another."""

    n_folds: int
    fallback: str | None
    """The default for a log that is too short to show any gain."""

    def fit(self, folds: frozenset[int]) -> Fit: ...

    def scores(self, fit: Fit, held_out: int, scope: frozenset[int]) -> Scores:
        """The part of the `held_out` fold in an estimate from the folds in `scope`."""

    def keep(self, fit: Fit, method: str, held_out: int) -> Kept:
        """What is needed later of a fit that lacks only one fold."""


@dataclass(frozen=True)
class Choice(Generic[Fit, Kept]):
    """Attributes:

    whole: The fit to all of the log.
    method: The one that was chosen.
    held_out: For each fold, what came of choosing and planning in this way without it.
    scores: For each fold, those of the fit without it.
    """

    whole: Fit
    method: str
    held_out: list[Kept]
    scores: list[Scores]

    @property
    def methods(self) -> dict[str, Gain]:
        """What each gains over the logged behaviour."""
        return {name: Gain.of(fold[name] for fold in self.scores) for name in self.scores[0]}

    def table(self, unit: float) -> pd.DataFrame:
        """The same, in the `unit` of the objective."""
        rows = [(name, unit * g.mean, unit * g.at_least) for name, g in self.methods.items()]
        return pd.DataFrame(rows, columns=["method", "improvement", "at_least"])


def choose(learner: Learner[Fit, Kept], progress: Progress) -> Choice[Fit, Kept]:
    """To judge on one fold, the method is chosen without it too: by holding out each other fold in
    turn. That takes a fit without each pair of folds.
    """
    folds = frozenset(range(learner.n_folds))
    left_out = list(combinations(sorted(folds), 2))
    n_parts = len(left_out) + len(folds) + 1
    inner: list[list[Scores]] = [[] for _ in folds]
    for done, both in enumerate(left_out):
        progress(done, n_parts)
        fit = learner.fit(folds - set(both))
        for unseen, held_out in (both, both[::-1]):
            inner[unseen].append(learner.scores(fit, held_out, folds - {unseen}))
    outer, kept = [], []
    for fold in sorted(folds):
        progress(len(left_out) + fold, n_parts)
        fit = learner.fit(folds - {fold})
        outer.append(learner.scores(fit, fold, folds))
        kept.append(learner.keep(fit, _best_method(inner[fold], learner.fallback), fold))
    progress(n_parts - 1, n_parts)
    choice = Choice(learner.fit(folds), _best_method(outer, learner.fallback), kept, outer)
    progress(n_parts, n_parts)
    return choice


def _best_method(by_fold: list[Scores], fallback: str | None) -> str:
    """The one that predicts best, unless another's lead over it is above 0 with 95% confidence.

    Always taking the best score does worse, since a small log ranks methods mostly by chance.
    """
    default = min(by_fold[0], key=lambda name: sum(scores[name].misfit for scores in by_fold))
    if fallback and Gain.of(scores[default] for scores in by_fold).at_least <= 0:
        default = fallback

    def sure_lead(name: str) -> tuple[float, bool]:
        return Gain.of(each[name] - each[default] for each in by_fold).at_least, name == default

    return max(by_fold[0], key=sure_lead)
