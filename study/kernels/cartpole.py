"""One Euler step of Gymnasium's CartPole-v1, after Barto, Sutton and Anderson (1983)."""

import numpy as np

from study.core.arrays import Bools, Floats, Ints
from study.kernels import kernel

# Gymnasium's constants, in SI units.
_GRAVITY = 9.8
_POLE_MASS = 0.1
_TOTAL_MASS = 1.1
_HALF_LENGTH = 0.5
_POLE_MOMENT = _POLE_MASS * _HALF_LENGTH
_FORCE = 10.0
_TIME_STEP = 0.02
_TRACK_END = 2.4
_FALLEN_ANGLE = np.radians(12)


@kernel("b1[::1](f8[:,::1], i8[:])")
def push(states: Floats, actions: Ints) -> Bools:
    """Move `states`, of shape (N, 4), and return which have fallen or left the track.

    A state is the cart's position and velocity, and the pole's angle and spin. Action 0 pushes to
    the left and 1 to the right. There is no friction.
    """
    has_failed = np.empty(len(states), np.bool_)
    for i in range(len(states)):
        position, velocity, angle, spin = states[i]
        force = _FORCE if actions[i] else -_FORCE
        cos = np.cos(angle)
        sin = np.sin(angle)
        thrust = (force + _POLE_MOMENT * spin**2 * sin) / _TOTAL_MASS
        inertia = _HALF_LENGTH * (4 / 3 - _POLE_MASS * cos**2 / _TOTAL_MASS)
        spin_rate = (_GRAVITY * sin - cos * thrust) / inertia
        acceleration = thrust - _POLE_MOMENT * spin_rate * cos / _TOTAL_MASS

        position += _TIME_STEP * velocity
        velocity += _TIME_STEP * acceleration
        angle += _TIME_STEP * spin
        spin += _TIME_STEP * spin_rate
        states[i] = position, velocity, angle, spin
        has_failed[i] = abs(position) > _TRACK_END or abs(angle) > _FALLEN_ANGLE
    return has_failed
