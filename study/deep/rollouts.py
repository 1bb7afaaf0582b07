"""What a group of agents experienced, and the batch that PPO makes of it."""

from dataclasses import dataclass

import numpy as np

from study.core.arrays import Bools, Floats
from study.deep.config import DEVIATION_GUARD


@dataclass(frozen=True)
class Batch:
    """One rollout, ready for an update. Sample t · E + e is step t of environment e.

    Attributes:
        inputs: What was seen, of shape (G, B, D).
        actions: As `Distribution.as_vectors` gives them, of shape (G, B, A).
        advantages: Of shape (G, B).
        returns: The λ-returns, which the value networks are to predict, of shape (G, B).
        masks: The options that were allowed, of shape (G, B, A), or None if all always are.
    """

    inputs: Floats
    actions: Floats
    advantages: Floats
    returns: Floats
    masks: Bools | None = None

    def standardised_advantages(self) -> Floats:
        centred = self.advantages - self.advantages.mean(axis=1, keepdims=True)
        return centred / (centred.std(axis=1, ddof=1, keepdims=True) + DEVIATION_GUARD)


@dataclass(frozen=True)
class Rollout:
    """T steps in each of the E environments of each of G agents.

    Attributes:
        seen: What the sensor gave before each step, of shape (T, G, E, D).
        actions: As in `Batch`, of shape (T, G, E, A).
        rewards: Scaled, of shape (T, G, E). If a time limit cut the episode short, the reward
            includes γ times the value of what the step reached.
        ended: Whether the step was its episode's last, of shape (T, G, E).
        values: The estimates before each step and after the last, of shape (T + 1, G, E).
        masks: As in `Batch`, of shape (T, G, E, A).
    """

    seen: Floats
    actions: Floats
    rewards: Floats
    ended: Bools
    values: Floats
    masks: Bools | None = None

    def advantages(self, gammas: Floats, gae_lambdas: Floats) -> Floats:
        """Generalised advantage estimates (Schulman et al., 2016), of shape (T, G, E).

            A_t = r_t + γ V_{t+1} - V_t + γ λ A_{t+1}

        Both arguments have the shape (G,). Nothing is carried back over the end of an episode.
        """
        carried = np.where(self.ended, 0.0, gammas[:, None])
        advantages = self.rewards + carried * self.values[1:] - self.values[:-1]
        for t in reversed(range(len(advantages) - 1)):
            advantages[t] += gae_lambdas[:, None] * carried[t] * advantages[t + 1]
        return advantages

    def batch(self, gammas: Floats, gae_lambdas: Floats) -> Batch:
        advantages = self.advantages(gammas, gae_lambdas)
        returns = advantages + self.values[:-1]
        return Batch(
            inputs=by_agent(self.seen),
            actions=by_agent(self.actions),
            advantages=by_agent(advantages),
            returns=by_agent(returns),
            masks=None if self.masks is None else by_agent(self.masks, bool),
        )


def by_agent(array: np.ndarray, dtype: type = np.float32) -> np.ndarray:
    """From the shape (T, G, E, ...) to (G, T · E, ...)."""
    T, G, E, *rest = array.shape
    return np.ascontiguousarray(array.swapaxes(0, 1), dtype).reshape(G, T * E, *rest)
