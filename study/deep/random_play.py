"""A seeded random policy, with which an environment is tried before training."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import Any, NamedTuple

from study.core.arrays import Bools, Floats
from study.deep.actions import ActionCode
from study.deep.interface import Interface
from study.deep.plain import Plain
from study.deep.wrappers import Environment

CHECKED_STEPS = 100


class RandomStep(NamedTuple):
    observation: Floats
    own_reward: float
    has_ended: bool


def random_policy(code: ActionCode) -> Callable[[Bools | None], Any]:
    """From a mask, or None, to an action."""
    space = deepcopy(code.space)
    space.seed(0)
    return lambda mask: space.sample() if mask is None else code.at_random(mask, space.np_random)


def random_steps(env: Environment, interface: Interface) -> Iterator[RandomStep]:
    """Episode after episode, without end."""
    plain = Plain(env, interface)
    choose = random_policy(interface.actions)
    plain.reset(seed=0)
    while True:
        observation, _, terminated, truncated, _ = plain.step(choose(plain.mask))
        yield RandomStep(observation, plain.own_reward, terminated or truncated)
        if terminated or truncated:
            plain.reset()
