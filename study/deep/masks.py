"""Action masks: where an environment gives them, and what they must look like."""

from typing import Any, Literal, NamedTuple

import numpy as np
from gymnasium import spaces

from study.core.arrays import Bools
from study.core.errors import InputError
from study.deep.actions import ActionCode
from study.deep.spaces import parts_of
from study.deep.wrappers import Environment, wrappers_of

MASK = "action_mask"
_METHOD = "action_masks"
_KEYS = (MASK, _METHOD)
_WAY_OUT = "To train without masks, set action_masks=false."


class MaskSource(NamedTuple):
    """Where the mask is read. No sensor stands between, so noise cannot change it."""

    place: Literal["observation", "method", "info"]
    key: str

    def __str__(self) -> str:
        return f"{self.key}()" if self.place == "method" else f"{self.place}[{self.key!r}]"

    def read(self, env: Environment, observation: Any, info: Any, code: ActionCode) -> Bools:
        """The mask of a state in which the episode goes on."""
        if self.place == "method":
            found = env.get_wrapper_attr(self.key)
            value = found() if callable(found) else found
        else:
            value = (info if self.place == "info" else observation).get(self.key)
        try:
            return usable_mask(value, code)
        except InputError as error:
            raise InputError(f"The environment's {self} is of no use. {error} {_WAY_OUT}") from None


def mask_source(env: Environment, first_info: Any) -> MaskSource | None:
    """A key of the observation comes first, since a saved agent can then find its mask itself."""
    space = env.observation_space
    for key in _KEYS:
        if isinstance(space, spaces.Dict) and key in space.spaces:
            return MaskSource("observation", key)
    if env.has_wrapper_attr(_METHOD):
        return MaskSource("method", _METHOD)
    for key in _KEYS:
        if key in first_info:
            return MaskSource("info", key)
    for layer in (*wrappers_of(env), env.unwrapped):
        parts = parts_of(getattr(layer, "observation_space", spaces.Space()))
        if any(key in part.path for part in parts for key in _KEYS):
            raise InputError(
                "The action mask is nested in the observation, or a wrapper hides it. Keep it as "
                f"a key of the outermost Dict, which needs no flattening. {_WAY_OUT}"
            )
    return None


def refuse_late_mask(step_info: Any) -> None:
    """For an environment with no `mask_source`, whose agents might still make illegal moves."""
    if any(key in step_info for key in _KEYS):
        raise InputError(
            f"step() gives an action mask in its info, and reset() must too. {_WAY_OUT}"
        )


def as_mask(value: Any, code: ActionCode) -> Bools:
    """Of shape (A,). Several choices come in one vector, as in sb3-contrib, or in a tuple."""
    if not code.is_discrete:
        raise InputError("Only discrete actions can be masked.")
    flat = _flat(value)
    mask = flat == 1
    if len(flat) != code.n_outputs or not (mask | (flat == 0)).all():
        raise InputError(
            f"A mask for {code.space} must be {code.n_outputs} zeros and ones, not {value!s:.80}."
        )
    return mask


def usable_mask(value: Any, code: ActionCode) -> Bools:
    mask = as_mask(value, code)
    if not allows_an_action(mask, code):
        raise InputError("The mask allows no action, which it may only once the episode has ended.")
    return mask


def allows_an_action(masks: Bools, code: ActionCode) -> Any:
    """Whether each choice has an option left, for masks of shape (..., A)."""
    return np.logical_or.reduceat(masks, code.distribution.edges[:-1], axis=-1).all(axis=-1)


def _flat(value: Any) -> np.ndarray:
    if isinstance(value, tuple | list) and value and not np.isscalar(value[0]):
        return np.concatenate(list(map(_flat, value)))
    return np.ravel(value)
