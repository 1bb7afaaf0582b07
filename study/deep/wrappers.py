"""The user's wrappers: what they learn in training, and the rewards beneath them.

A wrapper with the attribute `update_running_mean`, as Gymnasium's normalisers have, is taken to
learn. Its statistics are the numbers and arrays in its attributes, and in those of its own objects.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from copy import copy
from enum import Enum
from functools import partial
from types import FunctionType, MethodType, ModuleType
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers import NormalizeReward

from study.core.errors import InputError

Environment = gymnasium.Env[Any, Any]
Wrapper = gymnasium.Wrapper[Any, Any, Any, Any]
Statistics = Mapping[str, Any]
"""By names such as `NormalizeObservation.0.obs_rms.mean`. The 0 counts wrappers of that class."""

_SWITCH = "update_running_mean"
_DEPTH = 3
"""How far to follow a wrapper's objects."""


class RewardMeter:
    """Stands in for one layer's `step`, and adds up its rewards.

    A further wrapper would hide the layer from a wrapper that reads attributes of `self.env`.
    """

    def __init__(self, env: Environment) -> None:
        self.total = 0.0
        self._step = vars(env).get("step") or partial(type(env).step, env)
        vars(env)["step"] = self

    @classmethod
    def on(cls, env: Environment) -> "RewardMeter":
        return env.step if isinstance(env.step, cls) else cls(env)

    def __call__(self, action: Any) -> Any:
        outcome = self._step(action)
        self.total += as_number(outcome[1])
        return outcome


_NOT_STATE = (gymnasium.Env, gymnasium.Space, EnvSpec, RewardMeter, Enum)
_CODE = (type, ModuleType, FunctionType, MethodType)


def as_number(reward: Any) -> float:
    """It is NaN for anything that is not one number."""
    try:
        return float(reward if isinstance(reward, float | int) else np.asarray(reward).item())
    except (TypeError, ValueError):
        return np.nan


def wrappers_of(env: Environment) -> Iterator[Wrapper]:
    """From the outside in."""
    while isinstance(env, gymnasium.Wrapper):
        yield env
        env = env.env


def name_of(wrapper: Wrapper) -> str:
    return type(wrapper).__name__


def learns(wrapper: Wrapper) -> bool:
    # `hasattr` would also find it in an inner wrapper, through one that passes attributes on.
    return _SWITCH in vars(wrapper) or hasattr(type(wrapper), _SWITCH)


def state_of(owner: Any, also: tuple[type, ...] = (), depth: int = _DEPTH) -> dict[str, Any]:
    """Copies of an object's numbers, and of its values of the types `also`, by dotted path."""
    state = {}
    for name, value in vars(owner).items():
        is_array = isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf"
        if isinstance(value, _NOT_STATE + _CODE):
            continue
        if is_array or isinstance(value, (int, float, *also)):
            state[name] = copy(value)
        elif depth > 1 and hasattr(value, "__dict__"):
            state |= {f"{name}.{k}": v for k, v in state_of(value, also, depth - 1).items()}
    return state


def set_state(wrapper: Wrapper, state: Mapping[str, Any]) -> None:
    """The inverse of `state_of`. A saved file names the paths, so they cannot lead into code."""
    for path, value in state.items():
        *parents, name = path.split(".")
        owner: Any = wrapper
        for parent in parents:
            owner = vars(owner).get(parent)
            if isinstance(owner, _NOT_STATE + _CODE) or not hasattr(owner, "__dict__"):
                raise InputError(
                    f"A new {name_of(wrapper)} has no place for the state {path}. "
                    f"Make {parent} in its constructor."
                )
        vars(owner)[name] = copy(value)


def statistics_of(env: Environment, for_agent: bool = False) -> Statistics:
    """What the wrappers have learnt. An agent has no use for the scale of the rewards."""
    return {
        prefix + path: value
        for prefix, wrapper in _learners(env).items()
        if not (for_agent and isinstance(wrapper, NormalizeReward))
        for path, value in state_of(wrapper).items()
    }


def restore(env: Environment, statistics: Statistics, freeze: bool) -> None:
    """Put statistics in the wrappers of another copy, which with `freeze` then stop learning."""
    learners = _learners(env)
    for key, value in statistics.items():
        name, count, path = key.split(".", 2)
        if (wrapper := learners.get(f"{name}.{count}.")) is None:
            raise InputError(f"The agent was trained with {name}, which this environment lacks.")
        set_state(wrapper, {path: value})
    for prefix, wrapper in learners.items():
        if freeze and any(key.startswith(prefix) for key in statistics):
            setattr(wrapper, _SWITCH, False)


def _learners(env: Environment) -> dict[str, Wrapper]:
    """By the prefix of their statistics."""
    counts: Counter[str] = Counter()
    learners = {}
    for wrapper in filter(learns, wrappers_of(env)):
        name = name_of(wrapper)
        learners[f"{name}.{counts[name]}."] = wrapper
        counts[name] += 1
    return learners
