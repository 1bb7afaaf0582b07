"""One environment with its observations, rewards and masks checked, and in one form."""

from math import isfinite
from typing import Any

import gymnasium
import numpy as np

from study.core.arrays import Bools, Floats
from study.core.errors import InputError
from study.deep.interface import Interface
from study.deep.spaces import Flattener, unbounded
from study.deep.wrappers import Environment, RewardMeter, as_number, name_of, wrappers_of


class Plain(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Gives vectors, plain numbers and no infos. It stops at a number that is not finite.

    Attributes:
        observation: The latest, as the environment gave it.
        mask: The actions that are allowed now, or None if the environment has no masks. Once an
            episode has ended it allows all, since the environment's may then be missing or empty.
        own_reward: The latest reward, before the wrappers that only serve training.
    """

    def __init__(self, env: Environment, interface: Interface) -> None:
        super().__init__(env)
        self._flatten = Flattener(env.observation_space)
        self.observation_space = unbounded(self._flatten.length)
        self.mask: Bools | None = None
        self._interface = interface
        named = [each for each in wrappers_of(env) if name_of(each) == interface.reward_wrapper]
        self._meter = RewardMeter.on(named[-1].env) if named else None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        self.observation, info = self.env.reset(seed=seed, options=options)
        vector = self._vector(self.observation, "reset")
        self._read_mask(info, has_ended=False)
        return vector, {}

    def step(self, action: Any) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        if self._meter:
            self._meter.total = 0.0
        self.observation, reward, terminated, truncated, info = self.env.step(action)
        vector = self._vector(self.observation, "step")
        reward = _finite_reward(reward)
        self.own_reward = _finite_reward(self._meter.total) if self._meter else reward
        self._read_mask(info, has_ended=terminated or truncated)
        return vector, reward, bool(terminated), bool(truncated), {}

    def _read_mask(self, info: Any, has_ended: bool) -> None:
        source = self._interface.mask_source
        code = self._interface.actions
        if source and has_ended:
            self.mask = np.ones(code.n_outputs, bool)
        elif source:
            self.mask = source.read(self.env, self.observation, info, code)

    def _vector(self, observation: Any, method: str) -> Floats:
        vector = self._flatten(observation)
        is_finite = np.isfinite(vector)
        if np.count_nonzero(is_finite) < len(vector):  # A third of the time of `all`.
            dimension = is_finite.argmin()
            raise InputError(
                f"The environment's {method}() gave {vector[dimension]} in dimension {dimension} "
                "of an observation."
            )
        return vector


def _finite_reward(reward: Any) -> float:
    number = as_number(reward)
    if not isfinite(number):
        raise InputError(f"The environment's step() gave the reward {reward!s:.80}.")
    return number
