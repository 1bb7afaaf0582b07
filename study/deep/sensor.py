"""What stands between an environment and an agent: noise, a mask, and a memory of the readings."""

from typing import NamedTuple

import numpy as np

from study.core.arrays import Bools, Floats
from study.deep.distributions import Actions
from study.deep.interface import Interface

_ACTION_WEIGHT = 0.1
"""Scales remembered actions, which at size 1 would hide the small differences between readings.
On CartPole without velocities, memories of 4 and 8 return about twice as much at 0.1."""


class Sight(NamedTuple):
    """What agents see at one step.

    Attributes:
        inputs: For the networks, of shape (..., D).
        noise: What was added to the observation. A frame keeps its noise while it stays in a stack.
    """

    inputs: Floats
    noise: Floats


class Sensor:
    """Reads x_i + σ · scale_i · N(0, 1) in dimension i, or 0 if that is masked.

    With a memory of k, the inputs are the last k readings o and the actions a between them:

        o_{t-k+1}, a_{t-k+1}, …, o_{t-1}, a_{t-1}, o_t

    Before an episode's start stand copies of its first reading, and zeros for actions. In every
    method, `normals` are N(0, 1) draws of shape (..., `n_sensed`).
    """

    def __init__(self, interface: Interface, sigma: float | Floats) -> None:
        """An array of `sigma` must broadcast against the observations."""
        is_masked = np.isin(np.arange(interface.n_sensed), interface.masked_dimensions)
        self._masked = np.flatnonzero(np.tile(is_masked, interface.frames.size))
        self._deviation = sigma * np.array(interface.noise_scale or 1.0)
        self._interface = interface
        self._remembers = interface.memory > 1 or interface.frames.size > 1

    def first(self, observations: Floats, normals: Floats) -> Sight:
        """At the start of an episode."""
        interface = self._interface
        noise = self._deviation * normals
        if interface.frames.size > 1:
            padding = noise if interface.frames.repeats_first else np.zeros_like(noise)
            noise = _joined(*[padding] * (interface.frames.size - 1), noise)
        reading = self._read(observations, noise)
        if interface.memory == 1:
            return Sight(reading, noise)
        no_action = np.zeros((*reading.shape[:-1], interface.actions.n_outputs))
        return Sight(_joined(*[reading, no_action] * (interface.memory - 1), reading), noise)

    def after(self, sight: Sight, actions: Actions, observations: Floats, normals: Floats) -> Sight:
        """One step later in the same episode."""
        interface = self._interface
        noise = self._deviation * normals
        if interface.frames.size > 1:
            noise = _joined(sight.noise[..., interface.n_sensed :], noise)
        reading = self._read(observations, noise)
        if interface.memory == 1:
            return Sight(reading, noise)
        kept = sight.inputs[..., interface.n_observed + interface.actions.n_outputs :]
        taken = _ACTION_WEIGHT * interface.actions.as_remembered(actions)
        return Sight(_joined(kept, taken, reading), noise)

    def following(
        self, sight: Sight, actions: Actions, observations: Floats, normals: Floats, is_new: Bools
    ) -> Sight:
        """`first` where an episode `is_new`, and `after` elsewhere."""
        later = self.after(sight, actions, observations, normals)
        if self._remembers and is_new.any():
            first = self.first(observations, normals)
            later.inputs[is_new] = first.inputs[is_new]
            later.noise[is_new] = first.noise[is_new]
        return later

    def _read(self, observations: Floats, noise: Floats) -> Floats:
        reading = (observations + noise).astype(np.float32)
        if len(self._masked):
            reading[..., self._masked] = 0
        return reading


def _joined(*vectors: Floats) -> Floats:
    return np.concatenate(vectors, axis=-1, dtype=np.float32)
