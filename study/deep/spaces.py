"""Gymnasium's observations as vectors, which is all that a network takes."""

from collections.abc import Iterator
from functools import reduce
from operator import getitem
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete, Space

from study.core.arrays import Floats
from study.core.errors import InputError
from study.core.limits import require_count

_MOST_NUMBERS = 1_000_000
"""In one observation. An Atari screen has 100,800."""


class _Part(NamedTuple):
    """A space that is no Dict or Tuple, and the keys that lead to it."""

    path: tuple[Any, ...]
    space: Space[Any]


class Flattener:
    """Makes one vector of an observation, in the order of `gymnasium.spaces.flatten`.

    A discrete part is one-hot. A part with no fixed numeric form, such as text, is left out.

    >>> from gymnasium.spaces import Dict, Discrete, Text
    >>> from study.deep.spaces import Flattener
    >>> flatten = Flattener(Dict(door=Discrete(3), mission=Text(20)))
    >>> flatten({"door": 1, "mission": "open it"}).tolist(), flatten.left_out
    ([0.0, 1.0, 0.0], ['mission'])
    """

    def __init__(self, space: Space[Any]) -> None:
        parts = list(parts_of(space))
        self.parts = [part for part in parts if _is_numeric(part.space)]
        self.left_out = [
            ".".join(map(str, part.path)) for part in parts if not _is_numeric(part.space)
        ]
        if not self.parts:
            raise InputError(
                f"PPO needs numbers, and the observation space {space!s:.80} has none of a fixed "
                "length. Give a wrapper that encodes it."
            )
        self.length = sum(spaces.flatdim(part.space) for part in self.parts)
        require_count(self.length, _MOST_NUMBERS, "numbers in an observation")
        self._is_one_box = isinstance(space, Box)
        self._dtype = space.dtype

    def __call__(self, observation: Any) -> Floats:
        try:
            if self._is_one_box:  # The commonest space skips Gymnasium's slow dispatch.
                vector = np.asarray(observation, self._dtype).astype(np.float32).ravel()
            else:
                pieces = [_flat(reduce(getitem, at, observation), own) for at, own in self.parts]
                vector = np.concatenate(pieces, dtype=np.float32)
        except (LookupError, TypeError, ValueError):
            raise _misfit(observation) from None
        if len(vector) != self.length:
            raise _misfit(observation)
        return vector


def parts_of(space: Space[Any], path: tuple[Any, ...] = ()) -> Iterator[_Part]:
    if isinstance(space, spaces.Dict):
        for key, inner in space.items():
            yield from parts_of(inner, (*path, key))
    elif isinstance(space, spaces.Tuple):
        for index, inner in enumerate(space):
            yield from parts_of(inner, (*path, index))
    else:
        yield _Part(path, space)


def _is_numeric(space: Space[Any]) -> bool:
    if isinstance(space, spaces.OneOf):
        return all(map(_is_numeric, space.spaces))
    return isinstance(space, (Box, Discrete, MultiBinary, MultiDiscrete))


def _flat(value: Any, space: Space[Any]) -> Any:
    # Gymnasium would count a value below the range from the end, as another one.
    if isinstance(space, Discrete) and value < space.start:
        raise IndexError(value)
    if isinstance(space, MultiDiscrete) and np.asarray(value, space.dtype) not in space:
        raise IndexError(value)
    return spaces.flatten(space, np.asarray(value) if isinstance(space, MultiDiscrete) else value)


def _misfit(observation: Any) -> InputError:
    return InputError(f"The observation {observation!r:.80} does not fit the observation space.")


def unbounded(length: int) -> Box:
    return Box(-np.inf, np.inf, (length,), np.float32)
