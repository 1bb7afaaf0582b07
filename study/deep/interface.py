"""An environment as a network meets it. It needs none of the user's code, so it can be stored."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from study.core.arrays import Rng
from study.deep.actions import ActionCode
from study.deep.agent import Agent
from study.deep.masks import MaskSource
from study.deep.spaces import Flattener
from study.deep.stored_spaces import Description, describe, rebuild

if TYPE_CHECKING:
    from study.deep.config import PPOConfig


class Frames(NamedTuple):
    """A stack of frames that the environment makes itself. The sensor reads each frame once.

    Attributes:
        repeats_first: Whether copies of an episode's first frame fill the stack, or constants.
    """

    size: int = 1
    repeats_first: bool = True


@dataclass(frozen=True)
class Interface:
    """What trainers need to know of an environment.

    Attributes:
        n_observed: The length of a flattened observation.
        memory: The number of observations in a network's input.
        time_limit: The most steps in an episode.
        mask_source: Where the environment says which actions are allowed, if it does.
        reward_wrapper: The innermost wrapper that only serves training. Returns sum the rewards
            that it is given.
        notes: What the user must be told.
    """

    observation_space: Description
    n_observed: int
    frames: Frames
    actions: ActionCode
    masked_dimensions: tuple[int, ...]
    noise_scale: tuple[float, ...] | None
    memory: int
    time_limit: int
    mask_source: MaskSource | None = None
    reward_wrapper: str | None = None
    notes: tuple[str, ...] = ()

    def to_json(self) -> dict[str, Any]:
        """Runs and saved policies hold these keys, so every later release must read them."""
        return {
            "observation_space": self.observation_space,
            "action_space": describe(self.actions.space),
            "scales_actions": self.actions.is_scaled,
            "frames": self.frames._asdict(),
            "masked_dimensions": self.masked_dimensions,
            "noise_scale": self.noise_scale,
            "memory": self.memory,
            "time_limit": self.time_limit,
            "mask_source": self.mask_source and self.mask_source._asdict(),
            "reward_wrapper": self.reward_wrapper,
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Interface":
        """A key that is missing was not yet in use when the agent was trained."""
        source = stored.get("mask_source")
        return cls(
            observation_space=stored["observation_space"],
            n_observed=Flattener(rebuild(stored["observation_space"])).length,
            frames=Frames(**stored["frames"]),
            actions=ActionCode(
                rebuild(stored["action_space"]), stored.get("scales_actions", False)
            ),
            masked_dimensions=tuple(stored["masked_dimensions"]),
            noise_scale=stored["noise_scale"] and tuple(stored["noise_scale"]),
            memory=stored["memory"],
            time_limit=stored["time_limit"],
            mask_source=source and MaskSource(**source),
            reward_wrapper=stored.get("reward_wrapper"),
        )

    @property
    def n_sensed(self) -> int:
        """The numbers that are new in each observation."""
        return self.n_observed // self.frames.size

    @property
    def n_inputs(self) -> int:
        return self.memory * self.n_observed + (self.memory - 1) * self.actions.n_outputs

    def initial_agent(self, config: "PPOConfig", rng: Rng) -> Agent:
        return Agent.initial(
            self.n_inputs,
            config.hidden_units,
            self.actions.n_outputs,
            self.actions.is_discrete,
            rng,
            choices=self.actions.choices,
            is_recurrent=config.recurrent,
        )
