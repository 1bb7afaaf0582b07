"""Each pair's chance to end the episode, estimated with the help of similar pairs.

A few rows seldom show a rare ending. Planning then takes the pair to be safe, and returns to it
again and again. So a logistic regression on smooth shapes gives a first estimate. The pair's own
rows correct it, as far as the log shows that pairs differ from the regression.
"""

import numpy as np
from scipy.special import betaln, expit, logit, softmax

from study.advice.logs.neighbours import Shapes
from study.advice.logs.tails import closed_classes
from study.advice.logs.tally import Tally
from study.core.arrays import Floats

_STRENGTHS = 4.0 ** np.arange(-3, 6)[:, None]
"""How many rows an estimate may count for, beside the rows that correct it."""
_MOST_BORROWED = 4
"""Of endings. Beyond so many the noise is about normal, and the shrinkage of Q deals with it."""
_ACTION_DEVIATION = 1.2
"""Of the prior on what an action adds to the log-odds."""
_STATE_VARIANCE = 1.0
"""Of the prior on what a state alone adds to them, until the log tells."""
_NEWTON_STEPS = 20
_SETTLED = 0.05
_LARGEST_STEP = 2
_SUREST = 1e-9


def with_likely_endings(tally: Tally, shapes: Shapes) -> Tally:
    """Each pair keeps its number of rows, and the share of them that end is the estimate."""
    is_end = tally.successor == tally.n_states
    rows = np.array([tally.by_pair(tally.count * kind) for kind in (~is_end, is_end)])
    is_mixed = rows.all(axis=0)
    if not is_mixed.any():  # Nothing shows that chance has a part in endings.
        return tally
    # A state that always ends stays so, and so do states from which the log reaches no end.
    is_open = rows[0].any(axis=1) & (closed_classes(tally)[:-1] < 0)
    samples = tally.samples * is_open[:, None]
    chance = _chances(rows[1] * is_open[:, None], samples, shapes)
    # Nothing tells where a pair that always ended would lead, so it too stays as it is.
    wanted = np.where(samples * rows[0] > 0, samples * [1 - chance, chance], rows)

    divisor = np.where(rows > 0, rows, 1)
    means = np.array([tally.by_pair(tally.residual * kind) for kind in (~is_end, is_end)]) / divisor
    # What an ending adds to the reward in each state, with one more ending from the whole log.
    endings = rows[1] * is_mixed
    added = (endings * (means[1] - means[0])).sum(axis=1, keepdims=True)
    added = (added + added.sum() / endings.sum()) / (endings.sum(axis=1, keepdims=True) + 1)

    is_new = (rows[1] == 0) & (wanted[1] > 0)
    count = wanted[1, is_new]
    residual = (means[0] + added)[is_new]
    factor = (wanted / divisor).reshape(2, -1)[is_end.astype(int), tally.pair]
    pair = np.append(tally.pair, np.flatnonzero(is_new))
    order = pair.argsort(kind="stable")
    return Tally(
        pair[order],
        np.append(tally.successor, np.full(len(count), tally.n_states))[order],
        np.append(factor * tally.count, count)[order],
        np.append(factor * tally.residual, count * residual)[order],
        np.append(factor * tally.square, count * residual**2)[order],
        tally.base,
    )


def _chances(endings: Floats, samples: Floats, shapes: Shapes) -> Floats:
    """The beta-binomial posterior mean around the regression. All have shape (S, A)."""
    prior = expit(_log_odds(endings, samples, shapes)).clip(_SUREST, 1 - _SUREST)
    tried = samples > 0
    ending, going = _STRENGTHS * prior[tried], _STRENGTHS * (1 - prior[tried])
    went_on = np.maximum(samples - endings, 0)[tried]
    evidence = betaln(ending + endings[tried], going + went_on) - betaln(ending, going)
    strength = np.exp(softmax(evidence.sum(axis=1)) @ np.log(_STRENGTHS))
    strength = np.minimum(strength, _MOST_BORROWED / (prior * (1 - prior)))
    return np.minimum((endings + strength * prior) / (samples + strength), 1 - _SUREST)


def _log_odds(endings: Floats, samples: Floats, shapes: Shapes) -> Floats:
    """By Newton's method, with normal priors on the slopes and on an intercept for each state.

    Without those intercepts, an action that is taken in danger would be blamed for the danger.
    """
    levels = np.repeat(shapes.levels[:, None], samples.shape[1], axis=1)
    X = np.dstack([levels, _ACTION_DEVIATION * shapes.contrasts])
    flat = X.reshape(samples.size, -1)
    odds = np.full(samples.shape, logit(endings.sum() / samples.sum()))
    slopes, intercepts, variance = np.zeros(X.shape[-1]), np.zeros(len(X)), _STATE_VARIANCE
    for _ in range(_NEWTON_STEPS):
        chance = expit(odds)
        weight, miss = samples * chance * (1 - chance), endings - samples * chance
        # The intercepts' block of the Hessian is diagonal, so they are eliminated first.
        diagonal = weight.sum(axis=1) + 1 / variance
        cross = (weight[:, None] @ X)[:, 0] / diagonal[:, None]
        pull = miss.sum(axis=1) - intercepts / variance
        hessian = (flat.T * weight.ravel()) @ flat - (cross.T * diagonal) @ cross
        gradient = miss.ravel() @ flat - slopes - pull @ cross
        step = np.linalg.solve(hessian + np.eye(len(slopes)), gradient)
        shift = pull / diagonal - cross @ step
        change = X @ step + shift[:, None]
        size = np.abs(change).max()
        share = _LARGEST_STEP / max(size, _LARGEST_STEP)
        slopes += share * step
        intercepts += share * shift
        odds += share * change
        if size < _SETTLED:
            break
        # MacKay's update, with one more intercept of the usual size.
        n_determined = (weight.sum(axis=1) / diagonal).sum()
        variance = (intercepts @ intercepts + _STATE_VARIANCE) / (n_determined + 1)
    return odds
