"""What the batched trainer asks of its networks, on a CPU or a GPU.

An update is `n_epochs` steps of Adam on PPO's clipped loss (Schulman et al., 2017):

    loss = mean[-min(ρ Â, clip(ρ, 1 - c, 1 + c) Â) + c_V (V - return)² - c_H H]

Â is the standardised advantage, c the clip range, and H the policy's entropy. ρ is the ratio of an
action's probability now to its probability when it was taken. The mean is over one agent's B
samples. `study.deep.distributions` defines the probabilities and the entropy. Each agent's
gradient, over all its parameters, is scaled to a norm of at most `max_grad_norm`.
"""

from collections.abc import Sequence
from typing import Protocol

from study.core.arrays import Floats
from study.deep.agent import Agent
from study.deep.config import StepSizes
from study.deep.rollouts import Batch

NORM_GUARD = 1e-6
"""Added to a gradient's norm before dividing by it, as in `torch.nn.utils.clip_grad_norm_`."""


class Networks(Protocol):
    """Both networks of G independent agents, and their optimiser."""

    def outputs(self, seen: Floats) -> Floats:
        """Logits or mean actions, from the shape (G, n, D) to (G, n, A)."""

    def log_std(self) -> Floats:
        """Of shape (G, 1, A), or (G, 1, 0) if actions are discrete."""

    def values(self, seen: Floats) -> Floats:
        """From the shape (G, n, D) to (G, n)."""

    def update(self, batch: Batch, step_sizes: Sequence[StepSizes]) -> None:
        """Agent g learns with `step_sizes[g]`."""

    def agent(self, g: int) -> Agent:
        """A copy of agent g as it is now."""
