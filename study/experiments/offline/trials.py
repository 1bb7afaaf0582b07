"""Every method on one log, as rows of the study's tables."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from study.advice.logs.recommend import recommend_discount
from study.advice.logs.result import Recommendation
from study.core.arrays import Floats, Rng
from study.core.errors import InputError
from study.experiments.offline.feature_rivals import RIVALS, Steps
from study.experiments.offline.feature_world import FeatureWorld
from study.experiments.offline.rivals import LogCounts, rivals
from study.experiments.offline.world import LoggedWorld, certain, uniform
from study.framework.tables import Block

_NO_DIFFERENCE = 1e-9
"""Relative to the values. A difference below it is the rounding of their solves."""


class _Results(NamedTuple):
    """`ours` is the true value of the advised policy, and `others` holds those of the rest."""

    n_transitions: int
    advice: Recommendation | None
    ours: float
    others: dict[str, float]
    promise: float


def trial(world: LoggedWorld | FeatureWorld, n_episodes: int, rng: Rng) -> tuple[Block, Block]:
    """The rows of `policies` and of `verdicts`."""
    if isinstance(world, FeatureWorld):
        results = _on_features(world, n_episodes, rng)
    else:
        results = _on_states(world, n_episodes, rng)

    def gain(value: float) -> float:
        difference = value - world.logged_value
        return 0.0 if abs(difference) <= _NO_DIFFERENCE * abs(value) else difference

    advice, ours = results.advice, gain(results.ours)
    improvements = {
        "recommend": ours,
        "recommend-if-better": ours if advice and advice.verdict == "better" else 0.0,
        **{name: gain(value) for name, value in results.others.items()},
    }
    possible = gain(world.optimal_value) or np.nan
    policies = {
        "method": list(improvements),
        "improvement": list(improvements.values()),
        "share": [each / possible for each in improvements.values()],
    }
    verdict = {
        "n_transitions": results.n_transitions,
        "logged_value": world.logged_value,
        "optimal_value": world.optimal_value,
        "verdict": advice.verdict if advice else "refused",
        "markov": advice.markov if advice else "untested",
        "memory": advice.memory if advice else 1,
        "estimated_improvement": advice.improvement if advice else np.nan,
        "improvement_at_least": advice.improvement_at_least if advice else np.nan,
        "plug_in_promise": results.promise,
    }
    return policies, verdict


def _on_states(world: LoggedWorld, n_episodes: int, rng: Rng) -> _Results:
    episodes = world.episodes(n_episodes, rng)
    shape = int(world.observations.max()) + 1, world.mdp.n_actions
    counts = LogCounts(world.observed(episodes), shape)
    others = rivals(counts, world.discount)
    allowed = None if world.mdp.mask.all() else world.mdp.mask
    bins = {"state": world.edges} if world.edges else None
    advice = _advice(world.exported(episodes), world.discount, rng, allowed=allowed, bins=bins)
    is_logged = counts.visits[world.observations] > 0

    def value(policy: Floats) -> float:
        """In states that the log never visits, the logging policy stays in use."""
        return world.value(np.where(is_logged, policy[world.observations], world.behaviour))

    if advice is None:
        ours = world.logged_value
    elif advice.memory > 1:
        ours = np.nan  # A policy of histories has no value in the model of states.
    else:
        advised = advice.policy(world.shown).to_numpy(float, na_value=np.nan)
        played = np.where(np.isnan(advised)[:, None], world.behaviour, certain(world.mdp, advised))
        ours = world.value(played)
    values = {name: value(policy) for name, policy in others.policies.items()}
    values["random"] = world.value(uniform(world.mdp))
    return _Results(len(episodes.state), advice, ours, values, others.promise)


def _on_features(world: FeatureWorld, n_episodes: int, rng: Rng) -> _Results:
    log = world.log(n_episodes, rng)
    advice = _advice(log, world.discount, rng, columns={"state": world.columns})
    ours = world.value(advice.policy, advice.memory) if advice else world.logged_value
    steps = Steps(log, world.columns, world.discount)
    others = {name: learn(steps) for name, learn in RIVALS.items()}
    values = {name: world.value(policy) for name, policy in others.items()}
    values["random"] = world.random_value
    return _Results(len(log), advice, ours, values, others["boosted"].promise)


def _advice(log: pd.DataFrame, discount: float, rng: Rng, **options: Any) -> Recommendation | None:
    """None if `recommend` refuses the log, as it does if the verdict depends on how it is read."""
    try:
        return recommend_discount(log, discount, int(rng.integers(2**32)), **options)
    except InputError:
        return None
