"""The translation between a network's actions and an environment's."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete
from gymnasium.wrappers import ClipAction

from study.core.arrays import Bools, Floats, Rng
from study.core.errors import InputError
from study.deep.distributions import Actions, Distribution, distribution_of
from study.deep.wrappers import Environment, wrappers_of

_ENDLESS_REAL = 1e30
_ENDLESS_INTEGER = 2**31 - 1
"""A bound this large stands for none: environments often give the largest number of their type."""


def action_space_of(env: Environment) -> Any:
    """`ClipAction` declares an unbounded Box, but the bounds beneath it give the scale."""
    for wrapper in wrappers_of(env):
        if isinstance(wrapper, ClipAction) and wrapper.action_space is env.action_space:
            return wrapper.env.action_space
    return env.action_space


@dataclass(frozen=True)
class ActionCode:
    """Translates a network's actions for an environment. Arrays may have any leading axes.

    A network's action is a number from 0 for Discrete, a vector of such numbers for MultiDiscrete
    and MultiBinary, and an unbounded vector for Box.

    Attributes:
        is_scaled: Whether -1 and 1 stand for the bounds of a Box. Agents of version 0.2.0 act in
            the environment's own units.
    """

    space: Any
    is_scaled: bool = True

    def __post_init__(self) -> None:
        if not isinstance(self.space, (Discrete, MultiDiscrete, MultiBinary, Box)):
            raise InputError(
                f"PPO cannot take the action space {self.space!s:.80}. "
                "Actions must be Discrete, MultiDiscrete, MultiBinary or Box."
            )

    @cached_property
    def is_discrete(self) -> bool:
        return not isinstance(self.space, Box)

    @cached_property
    def choices(self) -> tuple[int, ...]:
        """As `Agent.choices`."""
        if isinstance(self.space, MultiDiscrete):
            return tuple(self.space.nvec.ravel().tolist())
        return (2,) * spaces.flatdim(self.space) if isinstance(self.space, MultiBinary) else ()

    @cached_property
    def n_outputs(self) -> int:
        """The number of logits, or of a continuous action's dimensions."""
        return sum(self.choices) or spaces.flatdim(self.space)

    @cached_property
    def distribution(self) -> Distribution:
        return distribution_of(self.n_outputs, self.is_discrete, self.choices)

    @cached_property
    def network_space(self) -> Any:
        if self.is_discrete:
            return MultiDiscrete(list(self.choices)) if self.choices else Discrete(self.n_outputs)
        centre, radius = self._scale
        low, high = ((self._bounds - centre) / radius).astype(np.float32)
        return Box(low, high)

    def to_environment(self, actions: Actions) -> Actions:
        space = self.space
        if isinstance(space, Discrete):
            return np.add(actions, space.start)
        shape = (*np.shape(actions)[:-1], *space.shape)
        if self.is_discrete:
            return (np.reshape(actions, shape) + getattr(space, "start", 0)).astype(space.dtype)
        centre, radius = self._scale
        own = (centre + radius * actions).reshape(shape)
        own = own.round() if self._is_whole else own
        return own.clip(space.low, space.high).astype(space.dtype)

    def to_network(self, actions: Actions) -> Actions:
        """The inverse of `to_environment`."""
        leading = actions.shape[: actions.ndim - len(self.space.shape)]
        from_zero = actions - getattr(self.space, "start", 0)
        flat: Any = from_zero.reshape((*leading, *self.network_space.shape))
        if self.is_discrete:
            return flat
        centre, radius = self._scale
        return (flat - centre) / radius

    def as_remembered(self, actions: Actions) -> Actions:
        """Of shape (..., A): one-hot for each choice, or else clipped and rounded as when taken."""
        if self.is_discrete:
            return self.distribution.as_vectors(actions)
        if self._is_whole and self.is_scaled:
            return self.to_network(self.to_environment(actions))
        return np.asarray(actions).clip(self.network_space.low, self.network_space.high)

    def at_random(self, masks: Bools, rng: Rng) -> Actions:
        """An environment's actions, each equally likely among those that its mask allows."""
        noise = self.distribution.noise(rng, masks.shape)
        return self.to_environment(self.distribution.choose(np.zeros(1), None, noise, masks))

    @property
    def is_unbounded(self) -> bool:
        """Whether some dimension lacks a bound, so that its scale is unknown."""
        return not self.is_discrete and bool(np.isinf(self._bounds).any())

    @cached_property
    def _is_whole(self) -> bool:
        return self.space.dtype.kind != "f"

    @cached_property
    def _bounds(self) -> Floats:
        """The lowest and the highest action, of shape (2, A)."""
        bounds = np.array([self.space.low.ravel(), self.space.high.ravel()], float)
        endless = _ENDLESS_INTEGER if self._is_whole else _ENDLESS_REAL
        return np.where(abs(bounds) < endless, bounds, np.copysign(np.inf, bounds))

    @cached_property
    def _scale(self) -> tuple[Any, Any]:
        """The action that a network's 0 stands for, and what its 1 adds to that.

        Without both bounds the unit stays, and 0 is the nearest number that is 1 inside the range.
        """
        if not self.is_scaled:
            return 0, 1
        low, high = self._bounds
        has_width = np.isfinite(high - low) & (low < high)
        centre = np.where(low == high, low, np.clip(0, low + 1, high - 1))
        centre[has_width] = (low[has_width] + high[has_width]) / 2
        # The extra half gives the first and the last integer as wide a share as the others.
        return centre, np.where(has_width, (high - low + self._is_whole) / 2, 1)
