"""A trained agent that takes its environment's raw observations and gives its raw actions."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import inf
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from gymnasium.spaces import Space

from study.core.arrays import Floats
from study.core.errors import InputError
from study.deep.agent import Agent
from study.deep.distributions import Actions
from study.deep.interface import Interface
from study.deep.rows import as_frame, column, episode_order, flattened, members, observations_in
from study.deep.sensor import Sensor, Sight
from study.deep.spaces import Flattener
from study.deep.stored_spaces import rebuild
from study.policies.policy import Arrays, Policy


@dataclass(frozen=True, eq=False, repr=False)
class AgentPolicy(Policy):
    """An agent with its flattening, mask, memory and action space. It samples, as in evaluation.

    A `wrapper` and the noise of `sigma` belong to the world. So the policy takes what that wrapper
    shows, and adds no noise unless you ask for it.
    """

    kind: ClassVar[str] = "agent"
    agent: Agent
    interface: Interface

    @cached_property
    def observation_space(self) -> Space[Any]:
        return rebuild(self.interface.observation_space)

    @property
    def action_space(self) -> Space[Any]:
        return self.interface.actions.space

    @property
    def memory(self) -> int:
        """The number of observations that an action depends on."""
        return self.interface.memory

    @property
    def time_limit(self) -> int:
        """The steps after which training and evaluation cut an episode."""
        return self.interface.time_limit

    def episode(self, rng: Any = None, sigma: float = 0) -> Callable[[Any], Any]:
        """A function `act(observation) -> action` for one episode, which remembers its steps.

        Args:
            rng: A NumPy generator or a seed.
            sigma: Adds noise as the setting of that name did, for an environment without its own.
        """
        if not 0 <= sigma < inf:
            raise InputError(f"sigma must be a number from 0 up, not {sigma}.")
        rng = np.random.default_rng(rng)
        sensor = Sensor(self.interface, sigma)
        previous: tuple[Sight, Actions] | None = None

        def act(observation: Any) -> Any:
            nonlocal previous
            (vector,) = flattened([observation], self._flattener)
            normals = rng.standard_normal(self.interface.n_sensed)
            if previous is None:
                sight = sensor.first(vector, normals)
            else:
                sight = sensor.after(*previous, vector, normals)
            action = self.agent.act(sight.inputs, rng)
            previous = sight, action
            return self.interface.actions.to_environment(action)

        return act

    def __call__(self, rows: Any, rng: Any = None) -> pd.Series:
        """An action for each row.

        Args:
            rows: An array or a list with an observation in each row, or a DataFrame. That has a
                column `observation`, a column for each key of a Dict, or a column for each value
                in the environment's order. With memory it also needs `episode`, `step`, and the
                `action` that was taken in every row but an episode's last.
            rng: A NumPy generator or a seed.
        """
        frame = as_frame(rows)
        if not len(frame):
            return pd.Series([], frame.index, object, "action")
        vectors = flattened(observations_in(frame, self.observation_space), self._flattener)
        chosen = self.agent.act(self._inputs(frame, vectors), np.random.default_rng(rng))
        actions = self.interface.actions.to_environment(chosen)
        return pd.Series(
            actions if actions.ndim == 1 else list(actions), frame.index, name="action"
        )

    def _inputs(self, frame: pd.DataFrame, vectors: Floats) -> Floats:
        """What the network sees in each row. All episodes advance together, a step at a time."""
        sensor = Sensor(self.interface, sigma=0)
        no_noise = np.zeros((len(frame), self.interface.n_sensed), np.float32)
        if self.memory == 1:
            return sensor.first(vectors, no_noise).inputs
        rows, following = episode_order(frame)
        taken = self._taken(frame, following >= 0)
        inputs = np.empty((len(frame), self.interface.n_inputs), np.float32)
        sight = sensor.first(vectors[rows], no_noise[rows])
        while len(rows):
            inputs[rows] = sight.inputs
            goes_on = following[rows] >= 0
            actions = taken[rows[goes_on]]
            rows = following[rows[goes_on]]
            earlier = Sight(sight.inputs[goes_on], sight.noise[goes_on])
            sight = sensor.after(earlier, actions, vectors[rows], no_noise[rows])
        return inputs

    def _taken(self, frame: pd.DataFrame, is_remembered: np.ndarray) -> Actions:
        """The rows' actions in the network's form. Only those that a later row sees are read."""
        code = self.interface.actions
        taken = np.zeros((len(frame), *code.network_space.shape), code.network_space.dtype)
        if is_remembered.any():
            own = column(frame, "action", "for its memory of earlier rows")[is_remembered].tolist()
            taken[is_remembered] = code.to_network(members(own, code.space, "An action"))
        return taken

    @cached_property
    def _flattener(self) -> Flattener:
        return Flattener(self.observation_space)

    def contents(self) -> tuple[dict[str, Any], Arrays]:
        weights = self.agent.weights
        acting = {name: array for name, array in weights.items() if not name.startswith("value.")}
        return self.interface.to_json(), acting

    @classmethod
    def from_contents(cls, settings: dict[str, Any], arrays: Arrays) -> Self:
        try:
            interface = Interface.from_json(settings)
        except (AssertionError, AttributeError) as error:  # Gymnasium asserts what a space needs.
            raise ValueError(str(error)) from None
        code = interface.actions
        policy = cls(Agent(dict(arrays), code.choices), interface)
        fits = (
            arrays["policy.0.weight"].shape[1] == interface.n_inputs
            and policy.agent.forward(np.zeros(interface.n_inputs)).shape == (code.n_outputs,)
            and code.is_discrete == ("log_std" not in arrays)
            and all(np.isfinite(array).all() for array in arrays.values())
        )
        if not fits:
            raise ValueError("the weights do not fit the spaces")
        return policy

    def to_json(self) -> dict[str, Any]:
        return {"kind": self.kind, "memory": self.memory, "time_limit": self.time_limit}

    def __repr__(self) -> str:
        memory = f"a memory of {self.memory} observations" if self.memory > 1 else "no memory"
        return f"<AgentPolicy with {memory}, acting in {self.action_space}>"
