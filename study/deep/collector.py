"""The batched trainer's agents, acting in their environments."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from study.core.arrays import Bools, Floats, Rng
from study.deep.agent import Episode
from study.deep.config import Member, PPOConfig
from study.deep.distributions import Actions
from study.deep.environments import VectorStep, open_environments, training_seed
from study.deep.interface import Interface
from study.deep.reward_scale import RewardNormaliser
from study.deep.rollouts import Rollout, by_agent
from study.deep.sensor import Sensor
from study.deep.update import Networks
from study.deep.wrappers import Statistics


class Collector:
    """Steps the E environments of each of G agents. Episodes run on from rollout to rollout.

    Agent g draws from `rngs[g]` alone, so the others in its group cannot change what it meets.

    Attributes:
        gammas, gae_lambdas: Each agent's γ and λ, of shape (G,).
        episodes: Each agent's finished episodes.
    """

    def __init__(
        self,
        config: PPOConfig,
        interface: Interface,
        members: Sequence[Member],
        rngs: Sequence[Rng],
    ) -> None:
        self.gammas = np.array([member.gamma for member in members])
        self.gae_lambdas = np.array([member.gae_lambda for member in members])
        self.episodes: list[list[Episode]] = [[] for _ in members]
        self._config = config
        self._interface = interface
        self._rngs = rngs
        self._shape = (len(members), config.n_envs)
        self._n_steps = 0
        self._returns = np.zeros(self._shape)
        self._reward_scale = RewardNormaliser(len(members))

        sigmas = np.array([member.sigma for member in members])
        self._sensor = Sensor(interface, sigmas[:, None, None])
        first_seeds = [training_seed(rng) for rng in rngs]
        seeds = [first + e for first in first_seeds for e in range(config.n_envs)]
        self._envs = open_environments(config, interface, seeds, frozen={})
        (normals,) = self._draw(Rng.standard_normal, 1, interface.n_sensed)
        self._sight = self._sensor.first(self._grouped(self._envs.observations), normals)

    def collect(self, networks: Networks) -> Rollout:
        """The next `rollout_steps` steps, with actions sampled from the policies of `networks`."""
        T = self._config.rollout_steps
        G, E = self._shape
        code = self._interface.actions
        normals = self._draw(Rng.standard_normal, T, self._interface.n_sensed)
        distribution = code.distribution
        noise = self._draw(distribution.noise, T, code.n_outputs)
        log_std = networks.log_std()

        seen = np.empty((T + 1, G, E, self._interface.n_inputs), np.float32)
        taken = np.empty((T, G, E, *code.network_space.shape), code.network_space.dtype)
        rewards = np.empty((T, G, E))
        own_rewards = np.empty((T, G, E))
        masks = np.empty((T, G, E, code.n_outputs), bool) if self._interface.mask_source else None
        lost = np.zeros((T, G, E))
        ended = np.empty((T, G, E), bool)
        for t in range(T):
            seen[t] = self._sight.inputs
            mask = None
            if masks is not None:
                masks[t] = mask = self._grouped(self._envs.masks)
            taken[t] = distribution.choose(networks.outputs(seen[t]), log_std, noise[t], mask)
            actions = taken[t]
            step = self._envs.step(code.to_environment(actions.reshape(G * E, *actions.shape[2:])))
            rewards[t] = step.rewards.reshape(G, E)
            own_rewards[t] = step.own_rewards.reshape(G, E)
            ended[t] = step.ended.reshape(G, E)
            if step.cut_short.any():
                lost[t] = self._lost_to_time_limit(networks, actions, step)
            observations = self._grouped(self._envs.observations)
            self._sight = self._sensor.following(
                self._sight, actions, observations, normals[t], is_new=ended[t]
            )
        seen[T] = self._sight.inputs
        self._record_episodes(own_rewards, ended)

        return Rollout(
            seen=seen[:T],
            actions=distribution.as_vectors(taken),
            rewards=self._scaled(rewards) + lost,
            ended=ended,
            values=networks.values(by_agent(seen)).reshape(G, T + 1, E).swapaxes(0, 1),
            masks=masks,
        )

    def statistics(self, g: int) -> Statistics:
        """Each environment's wrappers learn by themselves. Agent g keeps those of its first."""
        return self._envs.statistics(g * self._config.n_envs)

    def close(self) -> None:
        self._envs.close()

    def _draw(self, sample: Callable[..., Floats], n_steps: int, width: int) -> Floats:
        """Draws of shape (n_steps, G, E, width), from each agent's own generator."""
        size = (n_steps, self._config.n_envs, width)
        return np.stack([sample(rng, size=size) for rng in self._rngs], axis=1)

    def _grouped(self, rows: Any) -> np.ndarray:
        """From the environments' shape (G · E, length) to (G, E, length)."""
        return rows.reshape(*self._shape, -1)

    def _scaled(self, rewards: Floats) -> Floats:
        """Each agent's rewards over its own scale, of shape (T, G, E)."""
        T, G, E = rewards.shape
        scaled = self._reward_scale.divide(rewards.swapaxes(0, 1).reshape(G, T * E))
        return scaled.reshape(G, T, E).swapaxes(0, 1)

    def _lost_to_time_limit(self, networks: Networks, actions: Actions, step: VectorStep) -> Floats:
        """γ V(what the step reached) where it was cut short, and 0 elsewhere, of shape (G, E)."""
        cut_short = step.cut_short.reshape(self._shape)
        n_sensed = self._interface.n_sensed
        normals = np.zeros((*self._shape, n_sensed))
        for g, e in np.argwhere(cut_short):
            normals[g, e] = self._rngs[g].standard_normal(n_sensed)
        reached = self._grouped(step.reached)
        seen = self._sensor.after(self._sight, actions, reached, normals).inputs
        values = networks.values(seen)
        return np.where(cut_short, self.gammas[:, None] * values, 0)

    def _record_episodes(self, rewards: Floats, ended: Bools) -> None:
        """Count a rollout's steps. Both arrays have the shape (T, G, E)."""
        n_envs = self._config.n_envs
        for t in range(len(rewards)):
            self._returns += rewards[t]
            agents, envs = ended[t].nonzero()
            for g, e in zip(agents.tolist(), envs.tolist(), strict=True):
                end_step = self._n_steps + (t + 1) * n_envs
                self.episodes[g].append(Episode(end_step, self._returns.item(g, e)))
                self._returns[g, e] = 0
        self._n_steps += len(rewards) * n_envs
