"""The settings that both trainers share. The defaults are the first paper's."""

from dataclasses import dataclass
from math import ceil
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, PlainValidator, model_validator

from study.core.arrays import Rng
from study.core.errors import InputError
from study.core.streams import Purpose, stream
from study.deep.registry import environment_factory
from study.framework.config import (
    ASCENDING,
    BY_LABEL,
    LIST,
    Config,
    Count,
    NonNegative,
    Positive,
    Whole,
    extension,
)
from study.framework.extensions import Extension

DEVIATION_GUARD = 1e-8
"""Added to the advantages' deviation before dividing by it. The value is Stable-Baselines3's."""

Decay = Annotated[NonNegative, Field(le=1)]
Decays = Annotated[tuple[Decay, ...], Field(min_length=1), *LIST, ASCENDING]
MemoryLength = Annotated[Count, Field(le=1000)]


class StepSizes(NamedTuple):
    """The settings that differ from one update, or one agent, to the next."""

    learning_rate: float
    clip_range: float
    n_epochs: int


class TrainingConfig(Config):
    """The settings that `ppo` and `tune` share, which docs/ppo.md explains."""

    env: Annotated[Extension, PlainValidator(environment_factory), BY_LABEL] = "CartPole-v1"  # type: ignore[assignment]
    wrapper: Annotated[Extension, *extension("wrapper", {})] | None = None
    noise_scale: tuple[NonNegative, ...] | None = None
    masked_dimensions: Annotated[tuple[Whole, ...], *LIST] = ()
    action_masks: bool = True
    training_wrappers: Annotated[tuple[str, ...], *LIST] = ()
    total_steps: Count = 100_000
    n_eval_episodes: Annotated[Count, Field(le=10_000)] = 100
    max_episode_steps: Count | None = None

    n_envs: Count = 8
    rollout_steps: Count = 32
    n_epochs: Count = 20
    learning_rate: Positive = 1e-3
    clip_range: Positive = 0.2
    value_coefficient: NonNegative = 0.5
    entropy_coefficient: NonNegative = 0
    max_grad_norm: Positive = 0.5
    adam_epsilon: Positive = 1e-5
    hidden_units: Count = 64

    group_size: Count = 10
    cpus_per_trial: Positive = 1
    gpus_per_trial: NonNegative = 0

    @property
    def n_threads(self) -> int:
        return max(1, int(self.cpus_per_trial))

    @property
    def batch_size(self) -> int:
        """The steps that one agent takes between two updates."""
        return self.n_envs * self.rollout_steps

    @property
    def n_iterations(self) -> int:
        """An iteration is one rollout and one update. The last may go past `total_steps`."""
        return ceil(self.total_steps / self.batch_size)


class PPOConfig(TrainingConfig):
    """Adds the settings that the `ppo` study takes from the user, and that `tune` searches."""

    trainer: Literal["rllib", "batched"] = "rllib"
    gammas: Decays = (0, 0.245, 0.49, 0.735, 0.98)
    sigmas: Annotated[tuple[NonNegative, ...], Field(min_length=1), *LIST] = (0, 0.1, 1)
    n_agents: Count = 10
    gae_lambda: Decay = 0.8
    memory: MemoryLength = 1
    recurrent: bool = False

    @model_validator(mode="after")
    def _check_trainer(self) -> Self:
        if self.recurrent and self.trainer != "rllib":
            raise InputError("A recurrent policy needs trainer=rllib. Both trainers take memory.")
        if self.batch_size < 2:
            raise InputError(
                "n_envs times rollout_steps must be at least 2, to normalise advantages."
            )
        return self


@dataclass(frozen=True)
class Member:
    """What sets one agent apart from the others in its group.

    Attributes:
        seed: Numbers the agents that share a γ and a σ.
        first_episode: The environment's seed in the first episode of evaluation.
        learning_rate, n_epochs: If given, they replace the config's for this agent.
    """

    gamma: float
    sigma: float
    seed: int
    gae_lambda: float
    first_episode: int = 0
    learning_rate: float | None = None
    n_epochs: int | None = None

    def step_sizes(self, config: TrainingConfig, iteration: int) -> StepSizes:
        """For the update after `iteration` rollouts. The rate and the clip fall linearly to 0."""
        remaining = max(0.0, 1 - iteration * config.batch_size / config.total_steps)
        rate = config.learning_rate if self.learning_rate is None else self.learning_rate
        n_epochs = config.n_epochs if self.n_epochs is None else self.n_epochs
        return StepSizes(rate * remaining, config.clip_range * remaining, n_epochs)

    def rng(self, config: PPOConfig, purpose: Purpose) -> Rng:
        """This agent's own stream. It stays the same whatever else is in the grid."""
        gamma_key = float(self.gamma).as_integer_ratio()
        sigma_key = float(self.sigma).as_integer_ratio()
        return stream(config.seed, purpose, self.seed, *gamma_key, *sigma_key)
