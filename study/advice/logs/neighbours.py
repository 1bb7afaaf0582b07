"""Functions that change little between neighbouring states and actions.

They are the leading eigenfunctions of a Matérn kernel. Numbers and bins lie as far apart as their
ranks, and different words as far as a column's first and last number.
"""

from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from study.core.arrays import Floats
from study.readers.logs import Log
from study.readers.logs.bins import range_names

_MOST_PAIRS = 50_000
"""A larger log borrows nothing between states, which bounds the cost."""
_N_SHAPES = 24
_LANDMARKS = 100
"""The eigenfunctions are found on so many labels, and extended to the rest (Nyström's method)."""
_LENGTH = 2.0
_DECAY = 0.7
"""Differences between actions are rougher than the kernel: its eigenvalues take this power."""
_SMALLEST_EIGENVALUE = 1e-9


@dataclass(frozen=True)
class Shapes:
    """Features whose slopes have standard normal priors. The rougher one is, the smaller it is.

    Attributes:
        levels: `[s, i]`, functions of the state.
        contrasts: `[s, a, j]`, differences between the actions. Their variances add up to 1.
    """

    levels: Floats
    contrasts: Floats


def has_shapes(n_states: int, n_actions: int) -> bool:
    return n_actions > 1 and n_states * n_actions <= _MOST_PAIRS


def shapes_of(log: Log) -> Shapes | None:
    if not has_shapes(log.n_states, log.n_actions):
        return None
    bins = {
        name: lowest
        for edges in log.edges.values()
        for name, lowest in zip(range_names(np.array(edges)), [-np.inf, *edges], strict=True)
    }
    by_action, action_sizes = _eigenfunctions(*_places(log.action_names, bins))
    ranks, words = _places(log.state_names, bins)
    # States that are single words have no neighbours. They share only each action's mean effect.
    is_plain = ranks.shape[1] == 1 and np.ptp(ranks) == 0
    by_state, sizes = _eigenfunctions(ranks, words * (not is_plain))
    by_state = np.column_stack([np.ones(log.n_states), by_state])
    sizes = np.append(1, sizes)
    products = np.outer(sizes, action_sizes)
    kept = np.argsort(-products.ravel(), kind="stable")[:_N_SHAPES]
    i, j = np.divmod(kept, len(action_sizes))
    variances = products[i, j] ** _DECAY
    contrasts = by_state[:, None, i] * by_action[:, j] * np.sqrt(variances / variances.sum())
    return Shapes(by_state * np.sqrt(sizes), contrasts)


def _places(labels: list[Any], bins: dict[str, float]) -> tuple[Floats, Floats]:
    """`[label, column]`: a number's rank from 0 to 1, and a code for each other cell."""
    rows = [each if isinstance(each, tuple) else (each,) for each in labels]
    ranks, words = [], []
    for column in zip_longest(*rows):
        texts = pd.Series(list(map(str, column)), dtype=object)
        numbers = pd.to_numeric(texts, errors="coerce").fillna(texts.map(bins).astype(float))
        rank = numbers.rank(method="dense") - 1
        ranks.append((rank / max(1, rank.max())).fillna(0.5))
        words.append(pd.factorize(texts.where(numbers.isna()))[0])
    return np.array(ranks).T, np.array(words, float).T


def _eigenfunctions(ranks: Floats, words: Floats) -> tuple[Floats, Floats]:
    """`[label, i]` with mean 0 and variance 1, and their eigenvalues as shares of the first."""
    marks = np.random.default_rng(0).permutation(len(ranks))[:_LANDMARKS]
    squares = cdist(ranks, ranks[marks], "sqeuclidean")
    squares += words.shape[1] * cdist(words, words[marks], "hamming")
    distance = np.sqrt(3 * squares) / _LENGTH
    kernel = (1 + distance) * np.exp(-distance)
    kernel -= kernel[marks].mean(axis=0)
    kernel -= kernel.mean(axis=1, keepdims=True)
    sizes, vectors = np.linalg.eigh(kernel[marks])
    kept = np.flatnonzero(sizes > _SMALLEST_EIGENVALUE)[::-1][:_N_SHAPES]
    functions = kernel @ vectors[:, kept] * np.sqrt(len(marks)) / sizes[kept]
    return functions, sizes[kept] / sizes[-1]
