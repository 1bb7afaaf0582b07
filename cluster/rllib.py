"""RLlib's PPO, matched to the authors' settings. Its own defaults would confound the study."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from copy import copy
from functools import partial
from math import inf
from typing import Any, NamedTuple

import gymnasium
import numpy as np
import torch
from ray.rllib.algorithms.ppo import PPOConfig as AlgorithmConfig
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.core import DEFAULT_MODULE_ID, Columns
from torch import Tensor

from cluster.ray_internals import SAMPLER_STATE, quiet_rllib
from cluster.rllib_modules import agent_of, module_spec
from study.core.arrays import Floats
from study.core.errors import InputError
from study.core.streams import Purpose
from study.deep.agent import Agent, Trained
from study.deep.config import DEVIATION_GUARD, Member, PPOConfig
from study.deep.environments import training_seed
from study.deep.interface import Interface
from study.deep.sensed import Experience, Sensed
from study.deep.spaces import unbounded
from study.deep.torch_networks import training_device
from study.deep.wrappers import Environment, statistics_of

_ENV_ID = "ShallowplanTraining-v0"


class _Start(NamedTuple):
    """What an algorithm is built from."""

    config: PPOConfig
    interface: Interface
    member: Member
    initial: Agent
    seed: int


class RLlibTraining:
    """The `Training` of one agent."""

    def __init__(self, config: PPOConfig, interface: Interface, members: Sequence[Member]) -> None:
        (member,) = members
        rng = member.rng(config, Purpose.TRAINING)
        initial = interface.initial_agent(config, rng)
        self.iteration = 0
        self._start = _Start(config, interface, member, initial, training_seed(rng))
        self._experience = Experience()
        self._build()

    def __getstate__(self) -> dict[str, Any]:
        """RLlib's own checkpoints lack the running episodes and the random streams."""
        sampler = self._algorithm.env_runner
        return {
            "iteration": self.iteration,
            "start": self._start._replace(initial=self._agent()),
            "experience": self._experience,
            "optimiser": self._learner().get_optimizer(DEFAULT_MODULE_ID).state_dict(),
            "sampler": {
                name: getattr(sampler, name) for name in SAMPLER_STATE & vars(sampler).keys()
            },
            "torch_rng": torch.get_rng_state(),
            "numpy_rng": np.random.get_state(),  # noqa: NPY002  RLlib shuffles with it.
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.iteration = state["iteration"]
        self._start = state["start"]
        self._experience = state["experience"]
        self._build()
        learner = self._learner()
        learner.n_updates = self.iteration
        learner.get_optimizer(DEFAULT_MODULE_ID).load_state_dict(state["optimiser"])
        sampler = self._algorithm.env_runner
        sampler.env.close()
        vars(sampler).update(state["sampler"])
        torch.set_rng_state(state["torch_rng"])
        np.random.set_state(state["numpy_rng"])  # noqa: NPY002

    def _learner(self) -> "MatchedLearner":
        (only,) = self._algorithm.learner_group.foreach_learner(lambda learner: learner)
        return only.get()

    def _build(self) -> None:
        config, interface, member, initial, seed = self._start
        experience = self._experience
        torch.set_num_threads(config.n_threads)
        settings = algorithm_config(config, member, initial, seed)

        def make_sensed(**_: Any) -> Environment:
            env = Sensed(config, interface, member.sigma, experience)
            return WithMask(env, interface) if interface.mask_source else env

        with ExitStack() as stack, _registered(make_sensed) as env_id, _our_errors():
            stack.enter_context(quiet_rllib())
            self._algorithm = settings.environment(env_id).build_algo()
            stack.callback(self._algorithm.stop)
            self._open = stack.pop_all()
        # Gymnasium keeps a spent generator here, which no pickle can hold.
        self._algorithm.env_runner.env.unwrapped.env_fns = []

    def advance(self) -> None:
        with _our_errors():
            self._algorithm.train()
        self.iteration += 1

    def trained(self) -> list[Trained]:
        first_env = self._algorithm.env_runner.env.unwrapped.envs[0]
        agent = self._agent().with_statistics(statistics_of(first_env, for_agent=True))
        return [Trained(agent, self._experience.episodes)]

    def _agent(self) -> Agent:
        return agent_of(self._algorithm.get_module(DEFAULT_MODULE_ID), like=self._start.initial)

    def close(self) -> None:
        self._open.close()


class WithMask(gymnasium.ObservationWrapper[Any, Any, Any]):
    """RLlib gives a module nothing but observations, so the mask follows the network's inputs."""

    def __init__(self, env: Sensed, interface: Interface) -> None:
        super().__init__(env)
        self.observation_space = unbounded(interface.n_inputs + interface.actions.n_outputs)

    def observation(self, observation: Floats) -> Floats:
        mask = self.get_wrapper_attr("action_masks")()
        return np.concatenate([observation, mask], dtype=np.float32)


@contextmanager
def _our_errors() -> Iterator[None]:
    """RLlib wraps whatever an environment raises in errors of its own."""
    try:
        yield
    except Exception as error:
        cause: BaseException | None = error
        while cause and not isinstance(cause, InputError):
            cause = cause.__cause__ or cause.__context__
        if cause:
            raise InputError(str(cause)) from None
        raise


@contextmanager
def _registered(factory: Callable[..., Environment]) -> Iterator[str]:
    """An id for `factory`. The environments run in this process, so its own registry is enough."""
    gymnasium.register(_ENV_ID, factory, disable_env_checker=True)
    try:
        yield _ENV_ID
    finally:
        del gymnasium.registry[_ENV_ID]


def algorithm_config(
    config: PPOConfig, member: Member, initial: Agent, seed: int
) -> AlgorithmConfig:
    """Everything but the environment. docs/ppo.md lists what differs from RLlib's defaults."""
    n_gpus = 1 if training_device(config).type == "cuda" else 0
    first = member.step_sizes(config, iteration=0)
    return (
        AlgorithmConfig()
        .environment(normalize_actions=False, clip_actions=False, disable_env_checking=True)
        .env_runners(
            num_env_runners=0,
            num_envs_per_env_runner=config.n_envs,
            rollout_fragment_length=config.rollout_steps,
        )
        .learners(
            num_gpus_per_learner=n_gpus,
            learner_class=MatchedLearner,
            learner_config_dict={
                "step_sizes": partial(member.step_sizes, config),
                "adam_epsilon": config.adam_epsilon,
            },
        )
        .training(
            gamma=member.gamma,
            lambda_=member.gae_lambda,
            lr=first.learning_rate,
            train_batch_size_per_learner=config.batch_size,
            minibatch_size=None,  # A size, even the batch's own, would add optimiser steps.
            num_epochs=first.n_epochs,
            use_kl_loss=False,
            entropy_coeff=config.entropy_coefficient,
            vf_clip_param=inf,  # The default caps the value loss, which penalises a high γ.
            vf_loss_coeff=config.value_coefficient,
            grad_clip=config.max_grad_norm,
            grad_clip_by="global_norm",
        )
        .rl_module(rl_module_spec=module_spec(initial, config.rollout_steps))
        .debugging(seed=seed, log_level="ERROR", log_sys_usage=False)
    )


class MatchedLearner(PPOTorchLearner):
    """Adds Adam's ε, the falling step sizes, and advantages normalised over real steps only."""

    n_updates = 0

    def before_gradient_based_update(self, *, timesteps: dict[str, Any]) -> None:
        super().before_gradient_based_update(timesteps=timesteps)
        self.n_updates += 1
        settings = self.config.learner_config_dict
        step_sizes = settings["step_sizes"](self.n_updates)
        adam = self.get_optimizer(DEFAULT_MODULE_ID).param_groups[0]
        adam["lr"] = step_sizes.learning_rate
        adam["eps"] = settings["adam_epsilon"]
        # RLlib has no schedule for the clip range, and its config refuses assignment once built.
        self._scheduled_config = copy(self.config)
        vars(self._scheduled_config)["clip_param"] = step_sizes.clip_range

    def compute_loss_for_module(
        self, *, module_id: str, config: Any, batch: Any, fwd_out: Any
    ) -> Tensor:
        # RLlib's own normalisation includes the rows that it adds for bootstrapping.
        advantages = batch[Columns.ADVANTAGES]
        is_real = batch[Columns.LOSS_MASK]
        deviation, mean = torch.std_mean(advantages[is_real])
        standardised = (advantages - mean) / (deviation + DEVIATION_GUARD)
        return super().compute_loss_for_module(
            module_id=module_id,
            config=self._scheduled_config,
            batch={**batch, Columns.ADVANTAGES: standardised},
            fwd_out=fwd_out,
        )
