"""`Networks` in torch, for a GPU. Weights are stacked, so that one product serves all agents."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from study.core.arrays import Floats
from study.core.errors import InputError
from study.deep.agent import N_LAYERS, Agent, Net
from study.deep.config import PPOConfig, StepSizes
from study.deep.rollouts import Batch


def training_device(config: PPOConfig) -> torch.device:
    """For both trainers. A GPU that was asked for is used or refused."""
    if not config.gpus_per_trial:
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise InputError(
            f"gpus_per_trial is {config.gpus_per_trial:g}, but torch {torch.__version__} finds no "
            "CUDA device on this node. Install a build with CUDA, or set gpus_per_trial=0."
        )
    return torch.device("cuda")


class TorchNetworks:
    """Each agent's parameters are one vector, so that Adam can give it its own rate and steps."""

    def __init__(self, config: PPOConfig, agents: Sequence[Agent]) -> None:
        self._config = config
        self._first = agents[0]
        self._device = training_device(config)
        self._vectors = [
            self._tensor(np.concatenate([x.ravel() for x in agent.weights.values()]))
            for agent in agents
        ]
        groups = [{"params": [vector.requires_grad_()]} for vector in self._vectors]
        self._optimiser = torch.optim.Adam(groups, eps=config.adam_epsilon, fused=True)

    @torch.no_grad()
    def outputs(self, seen: Floats) -> Floats:
        return _forward(self._weights(), "policy", self._tensor(seen)).cpu().numpy()

    @torch.no_grad()
    def log_std(self) -> Floats:
        return _log_std(self._weights()).cpu().numpy()

    @torch.no_grad()
    def values(self, seen: Floats) -> Floats:
        return _forward(self._weights(), "value", self._tensor(seen))[..., 0].cpu().numpy()

    def update(self, batch: Batch, step_sizes: Sequence[StepSizes]) -> None:
        config = self._config
        inputs = self._tensor(batch.inputs)
        actions = self._tensor(batch.actions)
        masks = None if batch.masks is None else self._tensor(batch.masks)
        advantages = self._tensor(batch.standardised_advantages())
        returns = self._tensor(batch.returns)
        clip = self._tensor(np.array([[own.clip_range] for own in step_sizes], np.float32))
        for epoch in range(max(own.n_epochs for own in step_sizes)):
            weights = self._weights()
            chosen, entropy = self._first.distribution.assess(
                _forward(weights, "policy", inputs), _log_std(weights), actions, masks
            )
            if epoch == 0:
                when_taken = chosen.detach()
            ratio = (chosen - when_taken).exp()
            gain = torch.min(ratio * advantages, ratio.clamp(1 - clip, 1 + clip) * advantages)
            error = _forward(weights, "value", inputs)[..., 0] - returns
            loss = config.value_coefficient * error**2 - gain - config.entropy_coefficient * entropy
            self._optimiser.zero_grad()
            loss.mean(dim=1).sum().backward()
            for group, own in zip(self._optimiser.param_groups, step_sizes, strict=True):
                (vector,) = group["params"]
                group["lr"] = own.learning_rate
                torch.nn.utils.clip_grad_norm_(vector, config.max_grad_norm)
                if epoch >= own.n_epochs:
                    vector.grad = None  # Adam then leaves the agent and its moments as they are.
            self._optimiser.step()

    def agent(self, g: int) -> Agent:
        weights = {name: x[g].detach().cpu().numpy().copy() for name, x in self._weights().items()}
        return Agent(weights, self._first.choices)

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self._device)

    def _weights(self) -> dict[str, Tensor]:
        """As `Agent.weights`, with a first axis for the agents."""
        like = self._first.weights
        parts = torch.stack(self._vectors).split([x.size for x in like.values()], dim=1)
        named = zip(like, parts, strict=True)
        return {name: part.unflatten(1, like[name].shape) for name, part in named}


def _forward(weights: dict[str, Tensor], net: Net, signal: Tensor) -> Tensor:
    for k in range(N_LAYERS):
        weight = weights[f"{net}.{k}.weight"]
        bias = weights[f"{net}.{k}.bias"]
        signal = torch.baddbmm(bias[:, None], signal.tanh() if k else signal, weight.mT)
    return signal


def _log_std(weights: dict[str, Tensor]) -> Tensor:
    return weights.get("log_std", weights["policy.2.bias"][:, :0])[:, None]
