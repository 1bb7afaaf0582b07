"""Logistic regressions for the logged actions and for the endings."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from study.advice.fitted.features import Features, applied
from study.advice.fitted.ridge import Prior
from study.advice.fitted.sample import Sample
from study.core.arrays import Floats, Ints, Rng

_BEHAVIOUR_ROWS = 16_000
_BEHAVIOUR_PENALTY = 0.2
_BEHAVIOUR_ITERATIONS = 30
_FEWEST_ENDS = 20
_ROWS_OF_OUTCOME = 6_000
_ENDING_VARIANCE = 0.05
_ENDING_UNKNOWNS = 300
_NEWTON_STEPS = 8
_HALVINGS = 20


def fit_behaviour(features: Features, at: Floats, action: Ints, n_actions: int) -> Floats:
    """`[action, feature]`, the logits of the behaviour policy, from `at[row, feature]`."""
    every = 1 + len(action) // _BEHAVIOUR_ROWS
    rows, taken = np.asfortranarray(at[::every]), action[::every] == np.arange(n_actions)[:, None]
    scale = 1 / np.sqrt(features.variance + 5 / len(rows))  # It evens out the curvature.

    def loss(scaled: Floats) -> tuple[float, Floats]:
        weights = scaled.reshape(n_actions, -1) * scale
        logits = applied(weights, rows)
        logits -= logits.max(axis=0)
        odds = np.exp(np.maximum(logits, -30))
        totals = odds.sum(axis=0)
        value = np.log(totals).sum(dtype=float) - logits[taken].sum(dtype=float)
        value += _BEHAVIOUR_PENALTY * (weights**2).sum() / 2
        slopes = (odds / totals - taken) @ rows + _BEHAVIOUR_PENALTY * weights
        return value / len(rows), (slopes * scale).ravel() / len(rows)

    first = np.zeros(n_actions * len(features))
    options = {"maxiter": _BEHAVIOUR_ITERATIONS}
    found = minimize(loss, first, jac=True, method="L-BFGS-B", options=options)
    return found.x.reshape(n_actions, -1) * scale


@dataclass(frozen=True)
class Endings:
    """The logit of an ending, and the reward that comes with one, as `[action, feature]`.

    An ending loses the whole future, so rare ones are most of the noise in a return. Their chance
    is learnt far sooner on the logistic scale.
    """

    logits: Floats
    rewards: Floats

    @classmethod
    def of(cls, features: Features, sample: Sample, order: Floats, rng: Rng) -> "Endings | None":
        """None if too few steps end, or too few go on."""
        kinds = [np.flatnonzero(sample.ends == ends) for ends in (True, False)]
        if min(map(len, kinds)) < _FEWEST_ENDS:
            return None
        drawn = [rng.permutation(each)[:_ROWS_OF_OUTCOME] for each in kinds]
        some = sample[np.concatenate(drawn)]
        prior = Prior.of(features, order, _ENDING_VARIANCE, _ENDING_UNKNOWNS)
        design = prior.design(features.at(some.now), some.action)
        ended = design[some.ends].astype(float)
        paid = some.reward[some.ends]
        normal = ended.T @ ended + np.diag(1 / prior.usual[prior.kind])
        rewards = prior.by_action(np.linalg.solve(normal, ended.T @ paid))
        logits = prior.by_action(_logistic(prior, design, 1.0 * some.ends))
        # Drawing the two outcomes at different rates moves only the constant.
        logits[:, 0] += np.log(len(kinds[0]) / len(drawn[0]) * len(drawn[1]) / len(kinds[1]))
        return cls(logits, rewards)

    def at(self, features: Floats, action: Ints) -> tuple[Floats, Floats]:
        """Each step's chance of ending, and its reward if it does."""
        return expit(of_taken(self.logits, features, action)), of_taken(
            self.rewards, features, action
        )


def of_taken(weights: Floats, features: Floats, action: Ints) -> Floats:
    """Each row's value of `weights[action, feature]` for its own action."""
    return applied(weights, features)[action, np.arange(len(action))].astype(float)


def _logistic(prior: Prior, design: Floats, outcome: Floats) -> Floats:
    """Newton's method with halved steps, which refits the prior on its way."""

    def loss(unknowns: Floats) -> float:
        logits = (design @ unknowns.astype(np.float32)).astype(float)
        penalty = prior.precision @ unknowns**2 / 2
        return float(np.logaddexp(0, logits).sum() - logits @ outcome + penalty)

    unknowns = np.zeros(design.shape[1])
    unknowns[0] = np.log(outcome.mean() / (1 - outcome.mean())) * design[0, 0]
    for turn in range(_NEWTON_STEPS):
        chance = expit(design @ unknowns.astype(np.float32))
        weighted = design * np.sqrt(chance * (1 - chance), dtype=float)[:, None]
        root = prior.root(weighted.T @ weighted)
        slope = (outcome - chance).astype(np.float32) @ design - prior.precision * unknowns
        step, before = root.T @ (root @ slope), loss(unknowns)
        tries = (unknowns + step / 2**k for k in range(_HALVINGS))
        unknowns = next((each for each in tries if loss(each) <= before), unknowns)
        if 1 < turn < _NEWTON_STEPS - 1:
            prior = prior.refitted(unknowns, root, 1)
    return unknowns
