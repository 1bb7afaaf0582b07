"""Our RLlib learner, for a user's own training."""

from typing import Any

from cluster.rllib import AlgorithmConfig, algorithm_config
from study.core.streams import Purpose
from study.deep.checking import interface_of
from study.deep.config import Member, PPOConfig
from study.deep.environments import training_seed


def rllib_config(env: Any, gamma: float, sigma: float = 0, **settings: Any) -> AlgorithmConfig:
    """RLlib's `PPOConfig` as `ppo` and `tune` train with it, with their network and schedules.

    Register `study.as_in_training` of the same `env`, `sigma` and settings as its environment.

    Args:
        env: A Gymnasium id, `file.py:name`, or a function that makes the environment.
        gamma: The discount.
        sigma: The sensor's noise.
        settings: Those of the `ppo` study, such as `gae_lambda`, `memory` and `seed`.
    """
    config = PPOConfig.parse({**settings, "env": env, "gammas": gamma, "sigmas": sigma})
    member = Member(gamma, sigma, seed=0, gae_lambda=config.gae_lambda)
    rng = member.rng(config, Purpose.TRAINING)
    initial = interface_of(config).initial_agent(config, rng)
    return algorithm_config(config, member, initial, training_seed(rng))
