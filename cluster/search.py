"""Which agents `tune` trains next: a spread of candidates, and then Thompson sampling.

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
_DARING = {2: 0.8, 3: 0.6, 4: 0.4}
"""A round's draws stray from the posterior mean by so many of its deviations."""
_MOST_CANDIDATES = 1600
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
    return tried[_posterior(config, scores, tried)[0].argmax()]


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
    others = map(Candidate._make, product(*config.axes.values()))
    if n_possible > _MOST_CANDIDATES:
        others = iter(_spread(config, _MOST_CANDIDATES, rng))  # type: ignore[assignment]
    pool = list(dict.fromkeys([*scores, *others]))
    means, covariance = _posterior(config, scores, pool)
    root = np.linalg.cholesky(covariance + 1e-6 * np.eye(len(pool)))
    draws = means[:, None] + _DARING[number] * root @ rng.standard_normal((len(pool), count))
    return Counter(pool[best] for best in draws.argmax(axis=0))


def _spread(config: TuneConfig, count: int, rng: Rng) -> list[Candidate]:
    """A Latin hypercube, which tries each value of each setting about equally often."""
    axes = config.axes.values()
    sampler = scipy.stats.qmc.LatinHypercube(len(axes), rng=rng)
    places = sampler.integers([0] * len(axes), u_bounds=list(map(len, axes)), n=count)
    return [Candidate._make(map(getitem, axes, row)) for row in places]


def _posterior(
    config: TuneConfig, scores: CandidateReturns, pool: list[Candidate]
) -> tuple[Floats, Floats]:
    """The mean and the covariance of the scores in `pool`, which starts with those that were tried.

    It is that of the likeliest of some random kernels, each with its own level of noise.
    """
    rng = stream(config.seed, Purpose.SAMPLES, 0)
    counts = np.array([len(own) for own in scores.values()])
    returns = np.concatenate(list(scores.values()))
    # Ranks keep one disaster from hiding the differences among the good candidates.
    values = _standard(_standard(returns) + _standard(scipy.stats.rankdata(returns)))
    means = np.add.reduceat(values, counts.cumsum() - counts) / counts
    within = ((values - means.repeat(counts)) ** 2).sum()
    places, n = _places(config, pool), len(counts)

    def deviance(weights: Floats, noise: float) -> float:
        gram = _kernel(places[:n], weights) + np.diag(noise / counts)
        of_repeats = within / noise + (len(values) - n) * np.log(noise)
        return np.linalg.slogdet(gram)[1] + means @ np.linalg.solve(gram, means) + of_repeats

    kernels = [
        (rng.dirichlet(np.full(places.shape[1], 1.5)), float(np.exp(rng.uniform(-3, 0))))
        for _ in range(_KERNELS)
    ]
    weights, noise = min(kernels, key=lambda each: deviance(*each))
    prior = _kernel(places, weights)
    gains = np.linalg.solve(prior[:n, :n] + np.diag(noise / counts), prior[:n]).T
    epochs = places[:, Candidate._fields.index("n_epochs")]
    return gains @ means - _THRIFT * epochs, prior - gains @ prior[:n]


def _places(config: TuneConfig, pool: list[Candidate]) -> Floats:
    """`[candidate, axis]`, from 0 to 1 by the place of each value in its sorted list.

    A last axis says how far an update moves, which both the learning rate and the epochs decide.
    """
    columns = zip(config.axes.values(), zip(*pool, strict=True), strict=True)
    places = [np.searchsorted(axis, own) / max(len(axis) - 1, 1) for axis, own in columns]
    return np.column_stack([*places, (places[-2] + places[-1]) / 2])


def _kernel(places: Floats, weights: Floats) -> Floats:
    """A constant, an effect of each axis alone, and one of all together."""
    alone = together = np.zeros((len(places), len(places)))
    for axis, weight in zip(places.T, weights, strict=True):
        squares = (axis[:, None] - axis) ** 2
        alone = alone + weight * np.exp(-2 * squares)
        together = together + weight * squares
    distance = np.sqrt(24 * together)
    return 1 + alone + 0.5 * (1 + distance) * np.exp(-distance)


def _standard(values: Floats) -> Floats:
    return (values - values.mean()) / (values.std() or 1)
