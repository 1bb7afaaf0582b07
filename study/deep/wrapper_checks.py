"""Whether evaluation, which makes the user's wrappers anew, would score what was trained."""

from collections import deque
from itertools import islice, pairwise
from math import isclose

import gymnasium
import numpy as np
from gymnasium.wrappers import NormalizeReward, TimeLimit

from study.core.errors import InputError
from study.deep.config import PPOConfig
from study.deep.environments import users_environment
from study.deep.interface import Interface
from study.deep.random_play import CHECKED_STEPS, random_steps
from study.deep.wrappers import (
    Environment,
    Wrapper,
    learns,
    name_of,
    restore,
    set_state,
    state_of,
    statistics_of,
    wrappers_of,
)

_CONTAINERS = (list, tuple, dict, set, deque)


def reward_wrapper(
    config: PPOConfig, env: Environment, totals: list[float]
) -> tuple[str | None, list[str]]:
    """`Interface.reward_wrapper`, and notes that say what returns count.

    A wrapper that learns how to change the reward cannot define the task. Any other is taken to
    define it, unless `training_wrappers` names it or it lies outside one that serves training.

    Args:
        totals: The rewards that a random policy got from each layer, from the outside in.
    """
    wrappers = list(wrappers_of(env))
    names = list(map(name_of, wrappers))
    if unknown := set(config.training_wrappers) - set(names):
        raise InputError(
            f"training_wrappers names {min(unknown)}, and the environment's wrappers are {names}."
        )
    innermost = None
    in_task: list[str] = []
    for wrapper, name, sums in zip(wrappers, names, pairwise(totals), strict=True):
        is_declared = isinstance(wrapper, gymnasium.RewardWrapper | NormalizeReward)
        changes_reward = is_declared or not isclose(*sums, rel_tol=1e-6)
        if name in config.training_wrappers or (changes_reward and learns(wrapper)):
            innermost = name
            in_task = []
        elif changes_reward:
            in_task.append(name)
    notes = []
    if innermost:
        notes.append(f"Returns count the rewards before {innermost} and any wrapper around it.")
    for name in dict.fromkeys(in_task):
        notes.append(
            f"Returns count the rewards as {name} changes them. If it only serves training, "
            f"set training_wrappers={name}."
        )
    return innermost, notes


def check_state(config: PPOConfig, used: Environment, interface: Interface) -> list[str]:
    """Refuse a wrapper whose state outlasts an episode and matters, if evaluation would lose it.

    A new copy of the environment plays as in evaluation. Another first gets all the state that the
    wrapper has in `used`, which has played already. Returns notes for the user.
    """
    suspects = {
        index: wrapper
        for index, wrapper in enumerate(wrappers_of(used))
        if _holds_users_state(wrapper) and name_of(wrapper) not in config.training_wrappers
    }

    def played(suspect: int | None = None) -> np.ndarray:
        with users_environment(config) as env:
            if suspect is not None:
                set_state(list(wrappers_of(env))[suspect], state_of(suspects[suspect], _CONTAINERS))
            restore(env, statistics_of(used, for_agent=True), freeze=True)
            steps = random_steps(TimeLimit(env, interface.time_limit), interface)
            return np.array([np.hstack(step) for step in islice(steps, CHECKED_STEPS)])

    if not suspects:
        return []
    fresh = played()
    if not np.array_equal(fresh, played()):
        names = ", ".join(map(name_of, suspects.values()))
        return [
            "The environment does not repeat an episode from its seed, so there is no check that "
            f"evaluation keeps what these wrappers may learn in training: {names}."
        ]
    for index, wrapper in suspects.items():
        if not np.array_equal(fresh, played(index)):
            raise InputError(
                f"{name_of(wrapper)} carries state from one episode to the next, which evaluation "
                "would lose. If the agent needs that state, keep it in numbers and arrays, and "
                "leave it unchanged while the wrapper's update_running_mean is False. If the "
                f"wrapper only serves training, set training_wrappers={name_of(wrapper)}."
            )
    return []


def _holds_users_state(wrapper: Wrapper) -> bool:
    """Gymnasium's own wrappers are known, but `TransformObservation` may call the user's object."""
    is_users = not type(wrapper).__module__.startswith("gymnasium.")
    return any(is_users or path.startswith("func.") for path in state_of(wrapper, _CONTAINERS))
