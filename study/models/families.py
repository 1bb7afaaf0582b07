"""Families of models. A family is any callable `rng -> MDP`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from study.core.arrays import Floats, Ints
from study.core.errors import InputError
from study.core.limits import MAX_TRANSITIONS, require_count, require_memory
from study.core.validation import check_count, check_probability
from study.models.mdp import MDP
from study.models.stack import Stack

_BYTES_PER_ENTRY = 40
"""Making a dense model holds up to five float arrays of P's size at once."""


class _Draws(NamedTuple):
    """`successors[..., s, a, k]` with their `probabilities`, and `R[..., s, a]`."""

    successors: Ints
    probabilities: Floats
    R: Floats


class BatchFamily(ABC):
    """A family that turns uniform numbers into many models at once."""

    n_states: int
    n_actions: int

    @property
    @abstractmethod
    def noise_shape(self) -> tuple[int, ...]:
        """The shape of the uniform numbers that one model takes."""

    @abstractmethod
    def stack(self, noise: Floats) -> Stack:
        """The models of `noise[n, *noise_shape]`."""

    def __call__(self, rng: Any = None) -> MDP:
        """One model, from a NumPy generator or a seed."""
        n_entries = self.n_states**2 * self.n_actions
        require_memory(_BYTES_PER_ENTRY * n_entries, f"A dense model of {self}")
        noise = np.random.default_rng(rng).random((1, *self.noise_shape))
        return self.stack(noise)[0]


@dataclass(frozen=True)
class Fixed(BatchFamily):
    """Fixed(S, d): d distinct next states a pair, uniform weights normalised, uniform rewards.

    >>> mdp = study.Fixed(n_states=6, n_successors=2)(0)
    >>> np.unique((mdp.P > 0).sum(axis=2))
    array([2])
    """

    n_states: int = 10
    n_successors: int = 3
    n_actions: int = 2

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            check_count(value, name)
        if self.n_successors > self.n_states:
            raise InputError(
                f"n_successors (d = {self.n_successors}) cannot exceed "
                f"n_states (S = {self.n_states})."
            )

    @property
    def noise_shape(self) -> tuple[int, ...]:
        return self.n_states, self.n_actions, 2 * self.n_successors + 1

    def stack(self, noise: Floats) -> Stack:
        successors, probabilities, R = self._draws(noise)
        P = np.zeros((*R.shape, self.n_states))
        np.put_along_axis(P, successors, probabilities, axis=-1)
        return Stack(P, R, np.ones(R.shape, bool))

    def sparse(self, rng: Any = None) -> MDP:
        """The model that calling the family would give, with a sparse P."""
        n_pairs = self.n_states * self.n_actions
        require_count(n_pairs * self.n_successors, MAX_TRANSITIONS, "transitions")
        draws = self._draws(np.random.default_rng(rng).random(self.noise_shape))
        columns = draws.successors.ravel().astype(np.int32)
        row_starts = self.n_successors * np.arange(n_pairs + 1, dtype=np.int32)
        layout = (draws.probabilities.ravel(), columns, row_starts)
        return MDP(sparse.csr_array(layout, (n_pairs, self.n_states)), draws.R)

    def _draws(self, noise: Floats) -> _Draws:
        """Each pair's noise holds d numbers for next states, d for weights and one reward."""
        d = self.n_successors
        successors = np.empty((*noise.shape[:-1], d), int)
        # Floyd's sampling without replacement: no array of length S for each pair.
        for k, top in enumerate(range(self.n_states - d, self.n_states)):
            draw = (noise[..., k] * (top + 1)).astype(int)
            taken = (successors[..., :k] == draw[..., None]).any(axis=-1)
            successors[..., k] = np.where(taken, top, draw)
        weights = 1 - noise[..., d:-1]
        probabilities = weights / weights.sum(axis=-1, keepdims=True)
        return _Draws(successors, probabilities, R=noise[..., -1].copy())


@dataclass(frozen=True)
class Ring(BatchFamily):
    """Ring(S, p): action 0 moves clockwise or stays, and action 1 the other way or stays.

    Every other edge is added with probability p. Weights and rewards are as in `Fixed`.

    >>> np.flatnonzero(study.Ring(n_states=6, edge_probability=0)(0).P[2, 0])
    array([2, 3])
    """

    n_states: int = 10
    edge_probability: float = 0.125
    n_actions = 2

    def __post_init__(self) -> None:
        check_count(self.n_states, "n_states")
        check_probability(self.edge_probability, "edge_probability")

    @property
    def noise_shape(self) -> tuple[int, ...]:
        return self.n_states, 2, 2 * self.n_states + 1

    def stack(self, noise: Floats) -> Stack:
        """Each pair's noise holds S numbers for edges, S for weights and one reward."""
        S = self.n_states
        stay = np.eye(S, dtype=bool)
        ring = np.stack([stay | np.roll(stay, step, axis=1) for step in (1, -1)], axis=1)
        is_edge = ring | (noise[..., :S] < self.edge_probability)
        weights = is_edge * (1 - noise[..., S:-1])
        R = noise[..., -1].copy()
        return Stack(weights / weights.sum(axis=-1, keepdims=True), R, np.ones(R.shape, bool))


def hard_stay_probability(gamma: float) -> float:
    """p = (4γ - 1) / (3γ), from the lower bound of Azar et al. (2013)."""
    if not 0.25 < gamma < 1:
        raise InputError(f"The hard family needs a discount in (0.25, 1), not {gamma}.")
    return (4 * gamma - 1) / (3 * gamma)


def hard_mdp(gamma: float, gap: float, n_copies: int = 1) -> MDP:
    """The minimax-hard model: `n_copies` paying states, then one that pays 0 for ever.

    A paying state gives 1 and stays with probability p under action 0, and with min(p + gap, 1)
    under action 1. Otherwise it falls into the last state.

    >>> study.hard_mdp(gamma=0.5, gap=0.1).P[0, :, 0].round(3)
    array([0.667, 0.767])
    """
    p = hard_stay_probability(gamma)
    paying = np.arange(check_count(n_copies, "n_copies"))
    stay = np.array([p, min(p + gap, 1)])
    P = np.zeros((n_copies + 1, 2, n_copies + 1))
    P[paying, :, paying] = stay
    P[paying, :, -1] = 1 - stay
    P[-1, :, -1] = 1
    return MDP(P, np.append(np.ones(n_copies), 0))
