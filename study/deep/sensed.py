"""One environment as agents meet it in training, for a trainer that steps environments itself."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import gymnasium
import numpy as np

from study.core.arrays import Bools, Floats
from study.core.streams import Purpose, stream
from study.deep.agent import Episode
from study.deep.checking import interface_of
from study.deep.config import PPOConfig
from study.deep.distributions import Actions
from study.deep.environments import Replayable
from study.deep.interface import Interface
from study.deep.masks import MASK
from study.deep.reward_scale import RewardNormaliser
from study.deep.sensor import Sensor
from study.deep.spaces import unbounded
from study.deep.wrappers import Environment


@dataclass
class Experience:
    """What all of one agent's environments have given it."""

    n_steps: int = 0
    episodes: list[Episode] = field(default_factory=list)
    reward_scale: RewardNormaliser = field(default_factory=lambda: RewardNormaliser(n_agents=1))


class Sensed(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Has the network's spaces and scaled rewards. `info["reward"]` is the environment's own."""

    def __init__(
        self, config: PPOConfig, interface: Interface, sigma: float, experience: Experience
    ) -> None:
        self._plain = Replayable(config, interface)
        super().__init__(self._plain)
        self.observation_space = unbounded(interface.n_inputs)
        self.action_space = interface.actions.network_space
        self.interface = interface
        self._sensor = Sensor(interface, sigma)
        self._experience = experience
        self._rng = np.random.default_rng()
        self._return = 0.0
        if interface.mask_source:
            self.action_masks = self._mask  # sb3-contrib takes the name as a sign of masks.

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        if seed is not None:
            self._rng = stream(seed, Purpose.TRAINING)
        self._return = 0.0
        observation, _ = self.env.reset(seed=seed, options=options)
        self._sight = self._sensor.first(observation, self._normals())
        return self._sight.inputs, self._info()

    def step(self, action: Actions) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        own_action = self.interface.actions.to_environment(action)
        observation, reward, terminated, truncated, _ = self.env.step(own_action)
        self._sight = self._sensor.after(self._sight, action, observation, self._normals())

        experience = self._experience
        experience.n_steps += 1
        self._return += self._plain.own_reward
        if terminated or truncated:
            experience.episodes.append(Episode(experience.n_steps, self._return))
        scaled = experience.reward_scale.divide(np.array([[reward]])).item()
        cut_short = truncated and not terminated
        info = self._info() | {"reward": self._plain.own_reward}
        return self._sight.inputs, scaled, terminated, cut_short, info

    def _mask(self) -> Bools | None:
        return self._plain.mask

    def _info(self) -> dict[str, Any]:
        return {MASK: self._mask()} if self.interface.mask_source else {}

    def _normals(self) -> Floats:
        return self._rng.standard_normal(self.interface.n_sensed)


def as_in_training(env: Any, sigma: float = 0, **settings: Any) -> Callable[..., Environment]:
    """A function that makes copies of an environment as `ppo` and `tune` show it to their agents.

    Observations are flattened, sensed and remembered. Rewards are divided by a scale that the
    copies share, and `info["reward"]` is the environment's own. A bounded Box of actions runs from
    -1 to 1. An action mask is in `action_masks()` and `info["action_mask"]`.

    Args:
        env: A Gymnasium id, or a function that makes the environment.
        sigma: The sensor's noise.
        settings: Those of the `ppo` study, such as `memory`, `wrapper` and `masked_dimensions`.

    Two of CartPole's observations with the action between them are 4 + 2 + 4 numbers:

    >>> study.as_in_training("CartPole-v1", memory=2)().observation_space.shape
    (10,)
    """
    config = PPOConfig.parse({**settings, "env": env, "sigmas": sigma})
    interface = interface_of(config)
    experience = Experience()
    return lambda env_config=None: Sensed(config, interface, sigma, experience)
