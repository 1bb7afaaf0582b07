"""The user's environment, with its wrapper and a time limit: one copy, or many at once."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import gymnasium
import numpy as np
from gymnasium.wrappers import TimeLimit

from study.core.arrays import Bools, Floats, Rng
from study.core.errors import InputError
from study.deep.config import TrainingConfig
from study.deep.distributions import Actions
from study.deep.interface import Interface
from study.deep.plain import Plain
from study.deep.wrappers import (
    Environment,
    Statistics,
    restore,
    statistics_of,
)

_TRAINING_SEEDS = range(2**20, 2**30)
"""Evaluation takes its seeds from outside this range."""

_CARTPOLE = "CartPole-v1"
_RLLIB_ARGUMENTS = (["env_config"], ["config"])
"""An environment written for RLlib requires a dictionary under one of these names."""


def training_seed(rng: Rng) -> int:
    """The seed of an agent's first environment. Its other environments take the next ones."""
    return int(rng.integers(_TRAINING_SEEDS.start, _TRAINING_SEEDS.stop))


def users_environment(config: TrainingConfig) -> Environment:
    """One environment with the user's wrapper, and nothing of ours."""
    required = _required_arguments(config.env.target)
    if required and required not in _RLLIB_ARGUMENTS:
        raise InputError(
            f"{config.env.label} needs the argument {required[0]}. "
            "Give a function without arguments that makes the environment."
        )
    env = config.env(**{name: {} for name in required})
    if config.wrapper:
        env = config.wrapper(env)
    if not isinstance(env, gymnasium.Env):
        raise InputError(f"env and wrapper must give a gymnasium.Env, not {type(env).__name__}.")
    return env


def _required_arguments(factory: Any) -> list[str]:
    return [
        name
        for name, parameter in inspect.signature(factory).parameters.items()
        if parameter.default is parameter.empty
        and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]


@dataclass
class _Episode:
    """An episode so far: the seed, generator and statistics that began it, and what followed."""

    seed: int | None
    rng_state: Any
    statistics: Statistics
    observation: Floats
    actions: list[Any] = field(default_factory=list)


class Replayable(Plain):
    """Records its episode, so that a new copy can replay it to the same state."""

    def __init__(self, config: TrainingConfig, interface: Interface) -> None:
        super().__init__(TimeLimit(users_environment(config), interface.time_limit), interface)
        self._arguments = (config, interface)
        self._learns = bool(statistics_of(self))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        rng_state = self.np_random.bit_generator.state
        statistics = statistics_of(self) if self._learns else {}
        observation, info = super().reset(seed=seed, options=options)
        self._episode = _Episode(seed, rng_state, statistics, observation)
        return observation, info

    def step(self, action: Any) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        self._episode.actions.append(action)
        outcome = super().step(action)
        self._episode.observation = outcome[0]
        return outcome

    def as_replay(self) -> tuple[Any, ...]:
        """In the form of `__reduce__`."""
        return Replayable._replayed, (*self._arguments, self._episode)

    @staticmethod
    def _replayed(config: TrainingConfig, interface: Interface, episode: _Episode) -> "Replayable":
        env = Replayable(config, interface)
        restore(env, episode.statistics, freeze=False)
        env.np_random.bit_generator.state = episode.rng_state
        env.reset(seed=episode.seed)
        for action in episode.actions:
            env.step(action)
        if not np.array_equal(env._episode.observation, episode.observation):
            raise InputError("the environment can neither be pickled nor repeat an episode")
        return env


class VectorStep(NamedTuple):
    """What one step did to each environment.

    Attributes:
        rewards: To learn from, of shape (N,).
        own_rewards: To report, as `Plain.own_reward`, of shape (N,).
        terminated: Whether the task itself ended, of shape (N,).
        truncated: Whether a time limit was reached, of shape (N,).
        reached: The observations that the step led to, before any restart, of shape (N, D).
    """

    rewards: Floats
    own_rewards: Floats
    terminated: Bools
    truncated: Bools
    reached: Floats

    @property
    def ended(self) -> Bools:
        return self.terminated | self.truncated

    @property
    def cut_short(self) -> Bools:
        """Whether the episode would have gone on without its time limit."""
        return self.truncated & ~self.terminated


class Environments(Protocol):
    """N environments that step together. One whose episode ends restarts within the same step."""

    observations: Floats
    """What to act on next, of shape (N, D)."""
    masks: Bools | None
    """The actions that are allowed next, of shape (N, A), if the environment has masks."""

    def step(self, actions: Actions) -> VectorStep: ...

    def statistics(self, i: int) -> Statistics:
        """What the wrappers of environment i have learnt, as far as an agent needs it."""

    def close(self) -> None: ...


def open_environments(
    config: TrainingConfig, interface: Interface, seeds: Sequence[int], frozen: Statistics
) -> Environments:
    """One environment for each seed, at the start of an episode. The caller closes them.

    Wrappers whose statistics are in `frozen` use those, and do not learn.
    """
    if config.env.built_in == _CARTPOLE and config.wrapper is None:
        from study.deep.cartpole import CartPoles  # Importing it compiles a kernel.

        return CartPoles(seeds, interface.time_limit)
    return GymEnvironments(config, interface, seeds, frozen)


class GymEnvironments:
    """`Environments` of any kind, stepped in turn without the overhead of Gymnasium's vector."""

    def __init__(
        self, config: TrainingConfig, interface: Interface, seeds: Sequence[int], frozen: Statistics
    ) -> None:
        self._envs = [Replayable(config, interface) for _ in seeds]
        for env in self._envs:
            restore(env, frozen, freeze=True)
        starts = [env.reset(seed=seed)[0] for env, seed in zip(self._envs, seeds, strict=True)]
        self.observations: Floats = np.array(starts)
        self.masks = self._masks()

    def step(self, actions: Actions) -> VectorStep:
        outcomes = [env.step(action)[:4] for env, action in zip(self._envs, actions, strict=True)]
        reached, rewards, terminated, truncated = map(np.array, zip(*outcomes, strict=True))
        own_rewards = np.array([env.own_reward for env in self._envs])
        self.observations = reached.copy()
        for i in np.flatnonzero(terminated | truncated):
            self.observations[i], _ = self._envs[i].reset()
        self.masks = self._masks()
        return VectorStep(rewards, own_rewards, terminated, truncated, reached)

    def statistics(self, i: int) -> Statistics:
        return statistics_of(self._envs[i], for_agent=True)

    def _masks(self) -> Bools | None:
        return None if self._envs[0].mask is None else np.array([env.mask for env in self._envs])

    def close(self) -> None:
        for env in self._envs:
            env.close()
