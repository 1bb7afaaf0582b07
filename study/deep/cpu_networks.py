"""`Networks` in compiled kernels. Each agent is computed alone, so its group cannot change it."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from math import ceil

import numpy as np

from study.core.arrays import Floats
from study.deep.agent import Agent
from study.deep.config import PPOConfig, StepSizes
from study.deep.rollouts import Batch
from study.deep.update import NORM_GUARD
from study.kernels import perceptron, ppo_update
from study.kernels.perceptron import WIDTH, Shape


class CpuNetworks:
    """Row g of the parameters holds agent g's policy network, its value network and `log_std`."""

    def __init__(self, config: PPOConfig, agents: Sequence[Agent]) -> None:
        first = agents[0]
        n_inputs = first.weights["policy.0.weight"].shape[1]
        n_outputs = len(first.weights["policy.2.bias"])
        padded = WIDTH * ceil(config.hidden_units / WIDTH)
        self._config = config
        self._choices = first.choices
        self._edges = first.distribution.edges
        self._policy = Shape(n_inputs, padded, n_outputs)
        self._value = Shape(n_inputs, padded, 1)
        self._value_offset = perceptron.n_parameters.py_func(self._policy)
        self._std_offset = self._value_offset + perceptron.n_parameters.py_func(self._value)
        length = self._std_offset + len(first.log_std)
        self._parameters = np.zeros((len(agents), length), np.float32)
        self._moments = np.zeros((len(agents), 2, length), np.float32)
        self._n_steps = [0] * len(agents)
        for g, agent in enumerate(agents):
            for name, view in self._views(g).items():
                view[:] = agent.weights[name]

    def outputs(self, seen: Floats) -> Floats:
        return perceptron.outputs(self._parameters, 0, self._policy, seen)

    def log_std(self) -> Floats:
        return self._parameters[:, None, self._std_offset :]

    def values(self, seen: Floats) -> Floats:
        return perceptron.outputs(self._parameters, self._value_offset, self._value, seen)[..., 0]

    def update(self, batch: Batch, step_sizes: Sequence[StepSizes]) -> None:
        config = self._config
        advantages = batch.standardised_advantages()
        masks = np.empty((len(advantages), 0, 0), bool) if batch.masks is None else batch.masks

        def update_agent(g: int) -> None:
            settings = ppo_update.Settings(
                edges=self._edges,
                n_steps=self._n_steps[g],
                n_epochs=int(step_sizes[g].n_epochs),
                learning_rate=float(step_sizes[g].learning_rate),
                clip_range=float(step_sizes[g].clip_range),
                value_coefficient=float(config.value_coefficient),
                entropy_coefficient=float(config.entropy_coefficient),
                max_grad_norm=float(config.max_grad_norm),
                norm_guard=NORM_GUARD,
                adam_epsilon=float(config.adam_epsilon),
            )
            own = ppo_update.Samples(
                batch.inputs[g], batch.actions[g], masks[g], advantages[g], batch.returns[g]
            )
            ppo_update.update(self._parameters[g], self._moments[g], self._policy, own, settings)
            self._n_steps[g] += settings.n_epochs

        with ThreadPoolExecutor(config.n_threads) as pool:
            # One core needs no second thread.
            each = pool.map if config.n_threads > 1 else map
            list(each(update_agent, range(len(advantages))))

    def agent(self, g: int) -> Agent:
        return Agent({name: view.copy() for name, view in self._views(g).items()}, self._choices)

    def _views(self, g: int) -> dict[str, Floats]:
        """Agent g's parameters without their padding, in the form of `Agent.weights`."""
        H = self._config.hidden_units
        places = {"policy": (0, self._policy), "value": (self._value_offset, self._value)}
        log_std = self._parameters[g, self._std_offset :]
        views = {"log_std": log_std} if len(log_std) else {}
        for name, (offset, shape) in places.items():
            net = perceptron.network.py_func(self._parameters[g, offset:], shape)
            views |= {
                f"{name}.0.weight": net.first_weight[:, :H].T,
                f"{name}.0.bias": net.first_bias[:H],
                f"{name}.1.weight": net.middle_weight[:H, :H].T,
                f"{name}.1.bias": net.middle_bias[:H],
                f"{name}.2.weight": net.last_weight[:, :H],
                f"{name}.2.bias": net.last_bias,
            }
        return views
