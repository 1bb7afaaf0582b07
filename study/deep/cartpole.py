"""Many CartPoles at once. With the same seeds and actions they match Gymnasium's CartPole-v1."""

from collections.abc import Sequence

import numpy as np

from study.core.arrays import Bools, Floats
from study.deep.distributions import Actions
from study.deep.environments import VectorStep
from study.deep.wrappers import Statistics
from study.kernels.cartpole import push

_START_SPREAD = 0.05
_N_DIMENSIONS = 4


class CartPoles:
    """`Environments` in which every step pays 1."""

    masks: Bools | None = None

    def __init__(self, seeds: Sequence[int], time_limit: int) -> None:
        self._rngs = [np.random.default_rng(seed) for seed in seeds]
        self._time_limit = time_limit
        self._rewards = np.ones(len(seeds))
        self._state = np.empty((len(seeds), _N_DIMENSIONS))
        self._age = np.zeros(len(seeds), int)
        self._restart(np.ones(len(seeds), bool))

    def step(self, actions: Actions) -> VectorStep:
        has_failed = push(self._state, actions)
        self._age += 1
        step = VectorStep(
            rewards=self._rewards,
            own_rewards=self._rewards,
            terminated=has_failed,
            truncated=self._age >= self._time_limit,
            reached=self._state.astype(np.float32),
        )
        self._restart(step.ended)
        return step

    def statistics(self, i: int) -> Statistics:
        return {}

    def close(self) -> None:
        pass

    def _restart(self, ended: Bools) -> None:
        (finished,) = ended.nonzero()
        for i in finished.tolist():
            self._state[i] = self._rngs[i].uniform(-_START_SPREAD, _START_SPREAD, _N_DIMENSIONS)
            self._age[i] = 0
        self.observations: Floats = self._state.astype(np.float32)
