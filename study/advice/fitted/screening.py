"""Which inputs a plan should look at.

An input matters if it predicts the reward, the ending, or the next value of an input that matters.
One that steers the logged actions is kept too, since it may be a confounder.
"""

import numpy as np
from scipy.special import chdtrc

from study.advice.fitted.sample import Sample
from study.advice.fitted.trees import Split, Trees, shares_of
from study.core.arrays import Bools, Floats, group_sums
from study.policies.basis import coordinates
from study.policies.encoding import GAP

_SLIGHT = 0.004
_MOST_FOLLOWED = 10
_MOST_ACTIONS = 6
_OF_STEERING = 0.3
_OF_CAUSE = 3
"""An input that explains a third of another's next value matters as much as that one."""
_FALSE_ALARMS = 0.003


def steering_splits(sample: Sample, trees: Trees) -> list[Split]:
    """Those that predict the logged actions, the strongest first."""
    commonest = np.argsort(-np.bincount(sample.action))[
        : 1 if sample.n_actions == 2 else _MOST_ACTIONS
    ]
    splits = [split for a in commonest for split in trees.splits(1.0 * (sample.action == a))]
    return sorted(splits, reverse=True)


def relevance(sample: Sample, steering: list[Split]) -> Floats:
    """For each input, from 0 to 1."""
    action, n_actions = sample.action, sample.n_actions
    trees = Trees(np.vstack([sample.now, action]), np.append(sample.n_labels, n_actions))

    def shares(target: Floats, counts: Bools) -> Floats:
        sums, sizes = (
            group_sums(action, each, n_actions) for each in (target * counts, 1.0 * counts)
        )
        return trees.shares(target - (sums / np.maximum(sizes, 1))[action], counts)[:-1]

    everywhere = np.ones(len(sample), bool)
    outcomes = sample.reward, 1.0 * sample.ends
    weight = np.max([_relative(shares(each, everywhere)) for each in outcomes], axis=0)
    followed: list[int] = []
    while len(followed) < _MOST_FOLLOWED:
        waiting = [i for i in np.argsort(-weight) if weight[i] > _SLIGHT and i not in followed]
        if not waiting:
            break
        followed.append(i := waiting[0])
        target = sample.following[i]
        counts = ~sample.ends & (target != GAP)
        if (target != sample.now[i])[counts].any():
            causes = shares(1.0 * (target == 0) if sample.n_labels[i] else target, counts)
            weight = np.maximum(weight, weight[i] * np.minimum(_OF_CAUSE * causes, 1))

    weight = np.maximum(weight, _OF_STEERING * _relative(shares_of(steering, len(weight))))
    return weight * (weight > _SLIGHT)


def overlooked(sample: Sample, errors: Floats, order: Floats) -> Floats:
    """For each input, its log p-value if it predicts a fit's errors, and else 0.

    Trees miss a slight trend, and an input that matters only through the action. This tests each
    alone, within each action, and along the actions' `order`.
    """
    in_order = order[sample.action] - order[sample.action].mean()
    by_action = sample.action == np.arange(sample.n_actions)[:, None]
    weights = np.vstack([np.ones(len(sample)), in_order, by_action], dtype=np.float32) * errors
    found = np.zeros(len(sample.now))
    for i, values in enumerate(sample.now):
        axes = coordinates(values[None], sample.n_labels[[i]])
        axes -= axes.mean(axis=1, keepdims=True)
        scores = (weights @ axes.T) ** 2 / (weights**2 @ axes.T**2 + 1e-30)
        chance = min(chdtrc(each.size, each.sum()) for each in np.split(scores, [1, 2]))
        found[i] = np.log(max(chance, 1e-300)) * (chance < _FALSE_ALARMS)
    return found


def _relative(shares: Floats) -> Floats:
    return shares / (shares.max() or 1)
