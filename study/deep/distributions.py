"""How a policy network's outputs become random actions. Nothing else knows the kind of action.

Arrays may have any leading axes. A `mask` has the shape of the outputs, (..., A), and is True for
the options that are allowed. `study.kernels.ppo_update` has the gradients of both distributions.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from math import log, pi
from typing import Any, Protocol

import numpy as np

from study.core.arrays import Bools, Floats, Ints, Rng

Actions = Ints | Floats
"""Of shape (...) for one choice, (..., K) for K choices, and (..., A) if continuous."""
FORBIDDEN_LOGIT = -1e8
"""As in sb3-contrib. Its probability is exactly 0, and unlike -inf it keeps the entropy finite."""


class Distribution(Protocol):
    """`log_std` is the agent's parameter of that name, which only continuous actions use."""

    @property
    def edges(self) -> Ints:
        """Choice k has the outputs from `edges[k]` up to `edges[k + 1]`."""

    def noise(self, rng: Rng, size: tuple[int, ...]) -> Floats:
        """The random part of samples. It is drawn apart, so that each agent can draw its own."""

    def choose(self, outputs: Floats, log_std: Any, noise: Any, mask: Bools | None) -> Actions:
        """Samples, or with a `noise` of 0 the likeliest actions."""

    def as_vectors(self, actions: Actions) -> Floats:
        """Of shape (..., A), as an update takes them."""

    def assess(self, outputs: Any, log_std: Any, vectors: Any, mask: Any) -> tuple[Any, Any]:
        """The log-probabilities of actions `as_vectors`, and the entropies, for torch's tensors."""


@dataclass(frozen=True)
class Categorical:
    """Independent choices, each by the softmax of its logits. `choices` is as in `Agent`."""

    n_outputs: int
    choices: tuple[int, ...] = ()

    @cached_property
    def edges(self) -> Ints:
        return np.cumsum([0, *(self.choices or [self.n_outputs])])

    def noise(self, rng: Rng, size: tuple[int, ...]) -> Floats:
        return rng.gumbel(size=size)

    def choose(self, outputs: Floats, log_std: Any, noise: Any, mask: Bools | None) -> Actions:
        # The largest of the logits plus Gumbel noise is a sample of their softmax.
        scores = outputs + noise if mask is None else np.where(mask, outputs + noise, -np.inf)
        if not self.choices:
            return scores.argmax(axis=-1)
        picks = [scores[..., first:stop].argmax(axis=-1) for first, stop in pairwise(self.edges)]
        return np.stack(picks, axis=-1)

    def as_vectors(self, actions: Actions) -> Floats:
        picks: Any = np.asarray(actions) if self.choices else np.expand_dims(actions, -1)
        one_hot = np.zeros((*picks.shape[:-1], self.n_outputs), np.float32)
        np.put_along_axis(one_hot, picks + self.edges[:-1], 1, axis=-1)
        return one_hot

    def assess(self, outputs: Any, log_std: Any, vectors: Any, mask: Any) -> tuple[Any, Any]:
        logits = outputs if mask is None else outputs.where(mask, FORBIDDEN_LOGIT)
        chosen = entropy = 0
        for first, stop in pairwise(self.edges):
            logs = logits[..., first:stop].log_softmax(-1)
            chosen += (logs * vectors[..., first:stop]).sum(-1)
            entropy -= (logs.exp() * logs).sum(-1)
        return chosen, entropy


class Gaussian:
    """Independent normal dimensions around the outputs, with deviations that ignore the input."""

    edges = np.zeros(1, np.int64)

    def noise(self, rng: Rng, size: tuple[int, ...]) -> Floats:
        return rng.standard_normal(size)

    def choose(self, outputs: Floats, log_std: Any, noise: Any, mask: Bools | None) -> Actions:
        return outputs + np.exp(log_std) * noise

    def as_vectors(self, actions: Actions) -> Floats:
        return np.asarray(actions, np.float32)

    def assess(self, outputs: Any, log_std: Any, vectors: Any, mask: Any) -> tuple[Any, Any]:
        log_width = log_std + log(2 * pi) / 2
        standardised = (vectors - outputs) / log_std.exp()
        return -(standardised**2 / 2 + log_width).sum(-1), (log_width + 1 / 2).sum(-1)


def distribution_of(n_outputs: int, is_discrete: bool, choices: tuple[int, ...]) -> Distribution:
    return Categorical(n_outputs, choices) if is_discrete else Gaussian()
