"""How a policy is scored, whichever trainer it came from."""

from typing import NamedTuple

import numpy as np
from gymnasium.vector.utils import batch_space

from study.core.arrays import Bools, Floats, Ints
from study.core.streams import Purpose
from study.deep.agent import Agent
from study.deep.config import Member, PPOConfig
from study.deep.environments import VectorStep, open_environments
from study.deep.interface import Interface
from study.deep.sensor import Sensor


class EvaluationResult(NamedTuple):
    """Each episode's undiscounted return, its steps, and whether a time limit cut it short."""

    returns: Floats
    lengths: Ints
    cut_short: Bools


class Evaluator:
    """Plays one episode from each of the member's evaluation seeds, a step at a time.

    As in the first paper, actions are sampled and the sensor is as noisy as in training. With no
    agent, they are a random policy's: the action space's own samples, or any that a mask allows.
    """

    def __init__(
        self, config: PPOConfig, interface: Interface, member: Member, agent: Agent | None
    ) -> None:
        n_episodes = config.n_eval_episodes
        self.result = EvaluationResult(
            np.zeros(n_episodes), np.zeros(n_episodes, int), np.zeros(n_episodes, bool)
        )
        self._interface = interface
        self._agent = agent
        self._state: Floats | None = None
        self._rng = member.rng(config, Purpose.EVALUATION)
        self._sensor = Sensor(interface, member.sigma)
        # Environments restart by themselves, and only the first episode of each counts.
        self._in_first_episode = np.ones(n_episodes, bool)
        seeds = range(member.first_episode, member.first_episode + n_episodes)
        self._envs = open_environments(config, interface, seeds, agent.statistics if agent else {})
        self._sight = self._sensor.first(self._envs.observations, self._normals())
        if agent is None:
            self._all_actions = batch_space(interface.actions.space, n_episodes)
            self._all_actions.seed(int(self._rng.integers(2**31)))

    @property
    def is_finished(self) -> bool:
        return not self._in_first_episode.any()

    def advance(self) -> None:
        code = self._interface.actions
        masks = self._envs.masks
        if self._agent is None:
            drawn = (
                self._all_actions.sample() if masks is None else code.at_random(masks, self._rng)
            )
            self._count(self._envs.step(drawn))
            return
        actions, self._state = self._agent.step(self._sight.inputs, self._state, self._rng, masks)
        self._count(self._envs.step(code.to_environment(actions)))
        observations = self._envs.observations
        self._sight = self._sensor.after(self._sight, actions, observations, self._normals())

    def close(self) -> None:
        self._envs.close()

    def _count(self, step: VectorStep) -> None:
        returns, lengths, cut_short = self.result
        returns += np.where(self._in_first_episode, step.own_rewards, 0)
        lengths += self._in_first_episode
        cut_short |= self._in_first_episode & step.cut_short
        self._in_first_episode &= ~step.ended

    def _normals(self) -> Floats:
        return self._rng.standard_normal((len(self._in_first_episode), self._interface.n_sensed))
