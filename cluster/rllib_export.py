"""Our RLlib learner and its environment, for a user's own training."""

from collections.abc import Callable
from typing import Any

from cluster.rllib import AlgorithmConfig, WithMask, algorithm_config
from study.core.streams import Purpose
from study.deep.checking import interface_of
from study.deep.config import Member, PPOConfig
from study.deep.environments import training_seed
from study.deep.sensed import as_in_training


def rllib_environment(env: Any, sigma: float = 0, **settings: Any) -> Callable[..., Any]:
    """`study.as_in_training`, for `register_env`. An action mask ends each observation."""
    make_env = as_in_training(env, sigma, **settings)

    def make(env_config: Any = None) -> Any:
        made: Any = make_env()
        return WithMask(made, made.interface) if hasattr(made, "action_masks") else made

    return make


def rllib_config(env: Any, gamma: float, sigma: float = 0, **settings: Any) -> AlgorithmConfig:
    """RLlib's `PPOConfig` as `ppo` and `tune` train with it, with their network and schedules.

    Its environment must be `rllib_environment` of the same `env`, `sigma` and settings.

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
