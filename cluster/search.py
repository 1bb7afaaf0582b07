"""Which agents `tune` trains next: a spread of candidates, and then the most promising ones.

A Gaussian process pools the noisy returns of similar candidates. No agent is stopped early, since
long horizons learn late. Each round is planned from the stored results alone, so the search does
not depend on workers, timing or interrupts.
"""

from collections import Counter
from collections.abc import Mapping
from itertools import product
from math import prod
from operator import getitem

import numpy as np
import scipy  # It loads `stats` on first use, which workers and bad input need not wait for.

from study.core.arrays import Floats, Rng
from study.core.streams import Purpose, stream
from study.experiments.candidates import CONFIRMATION, Candidate
from study.experiments.tune import Allotment, TuneConfig

_SPENT_AFTER = 0.35, 0.6, 0.8, 1
"""The share of the search's agents, after each round."""
_DARING = {2: 1.5, 3: 1.0, 4: 0.5}
"""A round ranks candidates by their posterior mean plus so many of its deviations."""
_MOST_CANDIDATES = 2000
_KERNELS = 48
_THRIFT = 0.05
"""In deviations of the scores, what the most epochs must gain over the fewest to be chosen."""

CandidateReturns = Mapping[Candidate, list[float]]
"""The mean return of each agent in evaluation."""


def next_round(config: TuneConfig, scores: CandidateReturns) -> list[Allotment]:
    """The round after `config.plan`, or nothing once the confirmation is planned."""
    last = config.plan[-1].round if config.plan else 0
    for number in range(last + 1, CONFIRMATION + 1):
        if shares := _shares(number, config, scores):
            return [Allotment(number, *candidate, count) for candidate, count in shares.items()]
    return []


def leader(config: TuneConfig, scores: CandidateReturns) -> Candidate:
    """The one that was tried, and that is expected to do best."""
    tried = list(scores)
    return tried[_Surrogate(config, scores, tried).means.argmax()]


def _shares(number: int, config: TuneConfig, scores: CandidateReturns) -> dict[Candidate, int]:
    """The agents that each candidate gets in a round. A single candidate needs no search."""
    if number == CONFIRMATION:
        return dict.fromkeys([leader(config, scores), config.default], config.n_agents)
    rng = stream(config.seed, Purpose.SAMPLES, number)
    count = round(_SPENT_AFTER[number - 1] * config.n_searched) - sum(map(len, scores.values()))
    n_possible = prod(map(len, config.axes.values()))
    if n_possible == 1:
        return Counter(_spread(config, 1, rng) if number == 1 else [])
    if number == 1:
        return Counter(_spread(config, count, rng))
    others = (
        _spread(config, _MOST_CANDIDATES, rng)
        if n_possible > _MOST_CANDIDATES
        else map(Candidate._make, product(*config.axes.values()))
    )
    pool = list(dict.fromkeys([*scores, *others]))
    surrogate = _Surrogate(config, scores, pool)
    return Counter(pool[surrogate.next_trial(_DARING[number])] for _ in range(count))


def _spread(config: TuneConfig, count: int, rng: Rng) -> list[Candidate]:
    """A Latin hypercube, which tries each value of each setting about equally often."""
    axes = config.axes.values()
    sampler = scipy.stats.qmc.LatinHypercube(len(axes), rng=rng)
    places = sampler.integers([0] * len(axes), u_bounds=list(map(len, axes)), n=count)
    return [Candidate._make(map(getitem, axes, row)) for row in places]


class _Surrogate:
    """A Gaussian process over the `pool`, which starts with the candidates that were tried.

    Its kernel is the likeliest of some random ones, each with its own level of noise.
    """

    def __init__(self, config: TuneConfig, scores: CandidateReturns, pool: list[Candidate]) -> None:
        rng = stream(config.seed, Purpose.SAMPLES, 0)
        counts = np.array([len(own) for own in scores.values()])
        returns = np.concatenate(list(scores.values()))
        # Ranks keep one disaster from hiding the differences among the good candidates.
        values = _standard(_standard(returns) + _standard(scipy.stats.rankdata(returns)))
        means = np.add.reduceat(values, counts.cumsum() - counts) / counts
        within = ((values - means.repeat(counts)) ** 2).sum()
        self._places = places = _places(config, pool)
        tried = places[: len(counts)]

        def gram(weights: Floats, noise: float) -> Floats:
            return _kernel(tried, tried, weights) + np.diag(noise / counts)

        def deviance(weights: Floats, noise: float) -> float:
            own = gram(weights, noise)
            of_repeats = within / noise + (len(values) - len(counts)) * np.log(noise)
            return np.linalg.slogdet(own)[1] + means @ np.linalg.solve(own, means) + of_repeats

        kernels = [
            (rng.dirichlet(np.full(places.shape[1], 3)), float(np.exp(rng.uniform(-3, 0))))
            for _ in range(_KERNELS)
        ]
        self._weights, self._noise = min(kernels, key=lambda each: deviance(*each))
        root = np.linalg.cholesky(gram(self._weights, self._noise))
        # The posterior covariance is the prior's less the products of these columns.
        self._known = np.linalg.solve(root, _kernel(tried, places, self._weights))
        epochs = places[:, Candidate._fields.index("n_epochs")]
        self.means = np.linalg.solve(root, means) @ self._known - _THRIFT * epochs

    def next_trial(self, daring: float) -> int:
        """Its place in the pool. Its result is not in yet, but will narrow the doubt around it."""
        places, known = self._places, self._known
        prior = _kernel(places[:1], places[:1], self._weights).item()
        variances = np.maximum(prior - (known**2).sum(axis=0), 0)
        best = int((self.means + daring * np.sqrt(variances)).argmax())
        covariances = _kernel(places[[best]], places, self._weights) - known[:, best] @ known
        self._known = np.vstack([known, covariances / np.sqrt(variances[best] + self._noise)])
        return best


def _places(config: TuneConfig, pool: list[Candidate]) -> Floats:
    """`[candidate, axis]`, from 0 to 1 by the place of each value in its sorted list.

    A last axis says how far an update moves, which both the learning rate and the epochs decide.
    """
    columns = zip(config.axes.values(), zip(*pool, strict=True), strict=True)
    places = [np.searchsorted(axis, own) / max(len(axis) - 1, 1) for axis, own in columns]
    return np.column_stack([*places, (places[-2] + places[-1]) / 2])


def _kernel(first: Floats, second: Floats, weights: Floats) -> Floats:
    """A constant, an effect of each axis alone, and one of all together."""
    squares = (first[:, None] - second) ** 2
    distance = np.sqrt(12 * squares @ weights)
    return 1 + np.exp(-2 * squares) @ weights + 1.5 * (1 + distance) * np.exp(-distance)


def _standard(values: Floats) -> Floats:
    return (values - values.mean()) / (values.std() or 1)
