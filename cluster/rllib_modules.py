"""`Agent`'s two separate networks, as modules of RLlib."""

from typing import Any

import numpy as np
import torch
from ray.rllib.core import Columns
from ray.rllib.core.distribution.torch.torch_distribution import TorchMultiCategorical
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import Tensor, nn

from study.core.arrays import Floats
from study.deep.agent import N_LAYERS, Agent
from study.deep.distributions import FORBIDDEN_LOGIT

_NETS = ("policy", "value")
_GRU_NAMES = {
    "weight": "weight_ih_l0",
    "bias": "bias_ih_l0",
    "state_weight": "weight_hh_l0",
    "state_bias": "bias_hh_l0",
}
_LONGEST_SEQUENCE = 32
"""How far back gradients flow in a recurrent policy. RLlib pads every episode to this length."""


def module_spec(initial: Agent, rollout_steps: int) -> RLModuleSpec:
    model_config = {"initial": initial, "max_seq_len": min(rollout_steps, _LONGEST_SEQUENCE)}
    kind = RecurrentModule if initial.is_recurrent else MatchedModule
    return RLModuleSpec(kind, model_config=model_config)


def agent_of(module: nn.Module, like: Agent) -> Agent:
    """The module's weights as they are now."""
    state = module.state_dict()
    weights = {name: state[_torch_name(like, name)].cpu().numpy().copy() for name in like.weights}
    return Agent(weights, like.choices)


def _torch_name(agent: Agent, name: str) -> str:
    layer, _, parameter = name.rpartition(".")
    is_gru = agent.is_recurrent and layer.endswith(".1")
    return f"{layer}.{_GRU_NAMES[parameter]}" if is_gru else name


class MatchedModule(TorchRLModule, ValueFunctionAPI):
    """Batches have the shape (B, D), or (B, D + A) if each observation ends with a mask."""

    def setup(self) -> None:
        initial: Agent = self.model_config["initial"]
        self.policy = _layers_like(initial, "policy")
        self.value = _layers_like(initial, "value")
        self.log_std = None
        if "log_std" in initial.weights:
            self.log_std = nn.Parameter(torch.zeros(initial.weights["log_std"].shape))
        if initial.choices:
            self.action_dist_cls = TorchMultiCategorical.get_partial_dist_cls(
                input_lens=list(initial.choices)
            )
        self.load_state_dict(
            {_torch_name(initial, name): torch.tensor(x) for name, x in initial.weights.items()}
        )

    def _forward(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        return self._distribution(batch, self._features(batch, "policy"))

    def compute_values(self, batch: dict[str, Any], embeddings: Any = None) -> Tensor:
        return self.value[-1](self._features(batch, "value")).squeeze(-1)

    def _features(self, batch: dict[str, Any], net: str) -> Tensor:
        """The second hidden layer."""
        return getattr(self, net)[1](self._first_layer(batch, net)).tanh()

    def _first_layer(self, batch: dict[str, Any], net: str) -> Tensor:
        first = getattr(self, net)[0]
        return first(batch[Columns.OBS][..., : first.in_features]).tanh()

    def _distribution(self, batch: dict[str, Any], features: Tensor) -> dict[str, Any]:
        """Logits of shape (..., A), or means and then log deviations, of shape (..., 2A)."""
        output = self.policy[-1](features)
        mask = batch[Columns.OBS][..., self.policy[0].in_features :]
        if mask.shape[-1]:
            output = output.where(mask > 0, FORBIDDEN_LOGIT)
        if self.log_std is not None:
            output = torch.cat([output, self.log_std.expand_as(output)], dim=-1)
        return {Columns.ACTION_DIST_INPUTS: output}


class RecurrentModule(MatchedModule):
    """Batches have the shape (B, T, D), and each network has a state of shape (B, H)."""

    def get_initial_state(self) -> dict[str, Floats]:
        first_bias = self.model_config["initial"].weights["policy.0.bias"]
        return {net: np.zeros_like(first_bias) for net in _NETS}

    def _forward(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        """While acting, the critic's state must keep up too."""
        features = {net: self._features(batch, net) for net in _NETS}
        states = {net: sequence[:, -1] for net, sequence in features.items()}
        return self._distribution(batch, features["policy"]) | {Columns.STATE_OUT: states}

    def _forward_train(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        return super()._forward(batch)

    def _features(self, batch: dict[str, Any], net: str) -> Tensor:
        _, gru, _ = getattr(self, net)
        state = batch[Columns.STATE_IN][net].unsqueeze(0).contiguous()
        sequence, _ = gru(self._first_layer(batch, net), state)
        return sequence


def _layers_like(agent: Agent, net: str) -> nn.ModuleList:
    layers = nn.ModuleList()
    for k in range(N_LAYERS):
        fan_out, fan_in = agent.weights[f"{net}.{k}.weight"].shape
        is_gru = f"{net}.{k}.state_weight" in agent.weights
        layers.append(
            nn.GRU(fan_in, fan_in, batch_first=True) if is_gru else nn.Linear(fan_in, fan_out)
        )
    return layers
