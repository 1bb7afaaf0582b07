"""How far to trust each pair's own rows, as the log itself tells (empirical Bayes).

Let Q̂(s, a) be the mean of r + γV(s') over a pair's n rows, with V the logged behaviour's values.
In units of the state's deviation σ(s) of one such row,

    Q̂(s, a) = v(s) + β·x(s, a) + g(s, a) + u(s, a) + e(s, a),    Var u = 1 / k,    Var e = 1 / n.

v is the state's own level, and x says how often the logger chose the action. g is what tells the
actions apart in neighbouring states too, u is what else does, and e is noise. k and the size of g,
which may be absent, are weighed by the restricted likelihood of all states. The posterior mean of Q
gives a pair's own rows the weight w = n / (n + k), and the rest to the other actions of its state,
corrected by β·x + g.

So with probability 1 - w, planning forgets which action was taken. A single short horizon does the
same with one probability for all pairs. It also forgets the state, and with it any lasting harm.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from study.advice.logs.estimate import EmpiricalModel
from study.core.arrays import Bools, Floats, Ints

_STRENGTHS = 2.0 ** np.arange(-16, 9, 2)
"""The values of k that are weighed: from a log without noise to one of almost nothing else."""
_USUAL_LOG_STRENGTH = 1.5
"""The prior of log k is normal with this mean and deviation 1: actions differ by about σ / 2."""
_SMOOTH_VARIANCES = np.array([0, 1 / 64, 1 / 8, 1, 8])
"""The variances of g that are weighed. The first has half of the prior chance."""
_SLIGHT_CHANCE = 0.01
"""If the log leaves g less than this chance, it is dropped."""
_FURTHEST = 3
"""With g, a pair's Q stays within this many standard errors of its own rows' (Efron and Morris)."""
_SHARED_DOUBT = 2
"""An error in β·x + g repeats in many states and does not average out, so it counts double."""
_HABIT_DEVIATION = 0.125
"""Of β's prior: an action logged e times as often may be better, or worse, by σ / 8."""
_REWARD_MEAN = 0.5
_REWARD_DEVIATION = 0.5
"""Of the prior on how much of a known reward shows in Q. The future may take none or all back."""
_POOLED_ROWS = 6
"""Each state's variance is mixed with that of all states, as if from this many more rows."""
_RUIN = 100
"""A loss this many times all other differences between rewards is no noise."""
_MOST_FITTED_CELLS = 100_000
"""Of pairs times features. More would hardly change which priors are likely."""


@dataclass(frozen=True)
class Shrinkage:
    """All of shape (S, A).

    Attributes:
        trust: The weight n / (n + k) on the pair's own rows.
        pooled: The pair's share in its state's mean.
        offset: What the prior mean β·x + g adds to the pair's Q.
        doubt: The posterior deviation of the pair's Q.
        offset_at: The offset for another empirical Q. Only with g does it differ enough to matter.
    """

    trust: Floats
    pooled: Floats
    offset: Floats
    doubt: Floats
    offset_at: Callable[[Floats], Floats] | None = None

    @classmethod
    def none(cls, estimate: EmpiricalModel) -> "Shrinkage":
        """Plug-in planning, which believes every pair that was tried."""
        zeros = np.zeros(estimate.R.shape)
        return cls(np.sign(estimate.samples), estimate.logged, zeros, zeros)

    def believing(self, pairs: Bools) -> "Shrinkage":
        """With full trust in `pairs[s, a]`, which were left out of the fit."""
        trust = np.where(pairs, 1, self.trust)
        return replace(self, trust=trust, offset=self.offset * ~pairs, doubt=self.doubt * ~pairs)

    def following(self, Q: Floats, share: float) -> "Shrinkage":
        """With the offset moved that share of the way to the one for the empirical `Q[s, a]`."""
        if self.offset_at is None:
            return self
        change = (self.offset_at(Q) - self.offset) * (self.trust < 1)
        return replace(self, offset=self.offset + share * change)

    def posterior(self, Q: Floats) -> Floats:
        """The posterior mean, from the empirical `Q[s, a]`."""
        state_means = (self.pooled * Q).sum(axis=1, keepdims=True)
        return self.trust * Q + (1 - self.trust) * state_means + self.offset

    def weights(self, policy: Ints) -> Floats:
        """`[s, a]`: how much of each pair's rows stands for the action `policy[s]`."""
        states = np.arange(len(policy))
        own = self.trust[states, policy]
        weights = (1 - own)[:, None] * self.pooled
        weights[states, policy] += own
        return weights


def ruinous_pairs(estimate: EmpiricalModel) -> Bools:
    """`[s, a]`. In a fit, such a pair would make every other difference look like noise."""
    is_tried = estimate.samples > 0
    if not is_tried.any():
        return is_tried
    best = np.where(is_tried, estimate.R, -np.inf).max(axis=1)
    noise = np.sqrt(estimate.tally.square.sum() / estimate.samples.sum())
    ordinary = np.ptp(best[estimate.is_known]) + noise
    return is_tried & (best[:, None] - estimate.R > _RUIN * ordinary)


def fit_shrinkage(estimate: EmpiricalModel, ahead: Floats, gamma: float) -> Shrinkage:
    """`ahead[s]` is the logged behaviour's value one step later."""
    samples = estimate.samples
    Q = estimate.backup(ahead, gamma)
    deviation = _deviations(estimate, Q, ahead, gamma)[:, None]
    habit = np.log((samples + 1) / (samples.sum(axis=1, keepdims=True) + samples.shape[1]))
    features = [_HABIT_DEVIATION * habit]
    expected = np.zeros(Q.shape)
    if _rewards_are_certain(estimate):
        rewards = estimate.R - (estimate.logged * estimate.R).sum(axis=1, keepdims=True)
        rewards *= samples > 0
        expected = _REWARD_MEAN * rewards
        features.append(_REWARD_DEVIATION * rewards / deviation)
    blocks = [np.dstack(features)]
    variances = np.ones((1, len(features)))
    if shapes := estimate.task.shapes:
        blocks.append(shapes.contrasts)
        variances = np.ones((len(_SMOOTH_VARIANCES), len(features) + shapes.contrasts.shape[-1]))
        variances[:, len(features) :] = _SMOOTH_VARIANCES[:, None]
    strength, chances = _weigh_priors(samples, (Q - expected) / deviation, blocks, variances)
    is_smooth = chances[0] < 1 - _SLIGHT_CHANCE
    if not is_smooth:
        blocks, variances, chances = blocks[:1], variances[:1, : len(features)], np.ones(1)

    trust = samples / (samples + strength)
    total_trust = np.where(estimate.is_known, trust.sum(axis=1), 1)[:, None]
    pooled = trust / total_trust
    borrowed = (1 - trust) * estimate.is_known[:, None]
    precision = strength * trust
    X = np.dstack(blocks)
    X = (X - pooled[:, None] @ X).reshape(Q.size, -1)
    scales = np.sqrt(variances[:, None] * variances[..., None])
    normal = (X.T * precision.ravel()) @ X * scales + np.eye(X.shape[1])
    covariance = (chances[:, None, None] * np.linalg.inv(normal) * scales).sum(axis=0)
    variance = borrowed / strength + borrowed**2 / (strength * total_trust)
    if is_smooth:
        of_slopes = np.einsum("pf,pf->p", X @ covariance, X).reshape(Q.shape)
        variance += (_SHARED_DOUBT * borrowed) ** 2 * of_slopes

    reach = np.where(is_smooth & (samples > 0), _FURTHEST * deviation, np.inf)
    reach /= np.sqrt(np.maximum(samples, 1))

    def centred(values: Floats) -> Floats:
        return values - (pooled * values).sum(axis=1, keepdims=True)

    def offset_at(Q: Floats) -> Floats:
        # The blocks stay apart, so that all fits share one copy of the shapes.
        y = (precision * centred(Q - expected) / deviation).ravel()
        flat = [block.reshape(Q.size, -1) for block in blocks]
        slopes = covariance @ np.concatenate([y @ block for block in flat])
        fitted = sum(map(np.dot, flat, (slopes[: len(features)], slopes[len(features) :])))
        offset = borrowed * centred(expected + deviation * np.reshape(fitted, Q.shape))
        unmoved = borrowed * centred(Q)
        return offset.clip(unmoved - reach, unmoved + reach)

    doubt = deviation * np.sqrt(variance)
    return Shrinkage(trust, pooled, offset_at(Q), doubt, offset_at if is_smooth else None)


def _rewards_are_certain(estimate: EmpiricalModel) -> bool:
    return bool(estimate.samples.max() > 1 and not estimate.tally.square.any())


def _deviations(estimate: EmpiricalModel, Q: Floats, ahead: Floats, gamma: float) -> Floats:
    """σ(s), from how r + γV(s') varies among the rows of each pair."""
    tally = estimate.tally
    outcome = tally.base.flat[tally.pair] + gamma * np.append(ahead, 0)[tally.successor]
    miss = outcome - Q.flat[tally.pair]
    squares = np.maximum(tally.squares(miss).sum(axis=1), 0)
    freedom = np.maximum(estimate.samples - 1, 0).sum(axis=1)
    # One more row, as far off as the actions are apart, keeps σ above 0 in a log without noise.
    apart = Q - (estimate.logged * Q).sum(axis=1, keepdims=True)
    one_more = (estimate.samples * apart**2).sum() / max(estimate.samples.sum(), 1)
    pooled = (squares.sum() + one_more) / (freedom.sum() + 1) or 1.0
    return np.sqrt((squares + _POOLED_ROWS * pooled) / (freedom + _POOLED_ROWS))


def _weigh_priors(
    samples: Floats, y: Floats, blocks: list[Floats], variances: Floats
) -> tuple[float, Floats]:
    """The posterior mean of log k, as k, and the chance of each prior on the slopes.

    `samples` and `y` have shape (S, A), and each block of features (S, A, F).
    `variances[prior, feature]` begins with the prior that has no g.
    """
    width = variances.shape[1] + 1
    compared = np.flatnonzero((samples > 0).sum(axis=1) > 1)
    compared = compared[:: 1 + len(compared) * samples.shape[1] * width // _MOST_FITTED_CELLS]
    n = samples[compared]
    columns = np.dstack([each[compared] for each in (*blocks, y)])
    # From here on the first axis runs over the strengths.
    precision = n / (1 + n / _STRENGTHS[:, None, None])
    state_precision = precision.sum(axis=2)
    state_means = (precision[:, :, None] @ columns) / state_precision[..., None, None]
    centred = (columns - state_means) * np.sqrt(precision)[..., None]
    centred = centred.reshape(len(_STRENGTHS), n.size, width)
    scales = np.sqrt(np.column_stack([variances, np.ones(len(variances))]))
    normal = (centred.mT @ centred)[:, None] * (scales[:, None] * scales[..., None]) + np.eye(width)
    # The last pivot is 1 plus what the slopes leave unexplained. The others make the determinant.
    pivots = np.linalg.cholesky(normal).diagonal(axis1=2, axis2=3) ** 2
    of_noise = np.log(state_precision).sum(axis=1) - np.log(precision[:, n > 0]).sum(axis=1)
    deviance = of_noise[:, None] + np.log(pivots[..., :-1]).sum(axis=2) + pivots[..., -1]
    deviance += (np.log(_STRENGTHS)[:, None] - _USUAL_LOG_STRENGTH) ** 2
    deviance[:, 1:] += 2 * np.log(len(_SMOOTH_VARIANCES) - 1)
    chances = softmax(-deviance / 2)
    return float(np.exp(chances.sum(axis=1) @ np.log(_STRENGTHS))), chances.sum(axis=0)
