"""The choice of `tune` for other libraries: as their arguments, and as whole programs.

A run's values enter a program only through `repr`, so that no id or path can become code.
"""

from collections.abc import Mapping
from math import ceil
from typing import Any

from study.experiments.candidates import Candidate
from study.runs.manifest import Manifest

_OF_ENVIRONMENT = (
    "memory",
    "sigma",
    "noise_scale",
    "masked_dimensions",
    "wrapper",
    "training_wrappers",
    "max_episode_steps",
)
_OF_LEARNER = (
    "total_steps",
    "n_envs",
    "rollout_steps",
    "clip_range",
    "value_coefficient",
    "entropy_coefficient",
    "max_grad_norm",
    "adam_epsilon",
    "hidden_units",
)

_STABLE_BASELINES3 = """\
import study
from {package} import {learner}
from stable_baselines3.common.env_util import make_vec_env

make_env = study.as_in_training(
{environment})
model = {learner}(
    'MlpPolicy',
    make_vec_env(make_env, n_envs={n_envs!r}),
{arguments})
model.learn({total_steps!r})
"""

_RLLIB = """\
import cluster
from ray.tune.registry import register_env

environment = dict(
{environment})
register_env('tuned', cluster.rllib_environment(**environment))
config = cluster.rllib_config(
    **environment,
{arguments})
algorithm = config.environment('tuned').build_algo()
for _ in range({n_iterations!r}):
    algorithm.train()
"""


def exported(manifest: Manifest, choice: Candidate, is_masked: bool) -> dict[str, Any]:
    """The fields of a `Tuning` that serve a user's own training."""
    config = manifest.config | choice._asdict()
    config["batch_size"] = config["n_envs"] * config["rollout_steps"]
    environment = {key: config[key] for key in _OF_ENVIRONMENT if config.get(key)}
    if not config.get("action_masks"):  # Runs of version 0.2.0 had none.
        environment["action_masks"] = False
    objects = {key: f"your_{key}" for key in ("env", "wrapper") if manifest.was_object(key)}
    made = _arguments({"env": config["env"]} | environment, objects)
    heading = "".join(f"# First set {name} to what you gave tune.\n" for name in objects.values())

    for_baselines = _for_stable_baselines3(config)
    # The share that is left falls below 0 if the last rollout goes past `total_steps`.
    schedules = {
        key: f"lambda left: {config[key]!r} * max(left, 0)"
        for key in ("learning_rate", "clip_range")
    }
    baselines_code = _STABLE_BASELINES3.format(
        package="sb3_contrib" if is_masked else "stable_baselines3",
        learner="MaskablePPO" if is_masked else "PPO",
        environment=made,
        arguments=_arguments(for_baselines, schedules),
        **config,
    )
    chosen = [key for key in choice._fields if key not in environment]
    rllib_code = _RLLIB.format(
        environment=made,
        arguments=_arguments({key: config[key] for key in (*chosen, *_OF_LEARNER)}, {}),
        n_iterations=ceil(config["total_steps"] / config["batch_size"]),
    )
    return {
        "stable_baselines3_code": heading + baselines_code,
        "rllib_code": heading + rllib_code,
        "n_envs": config["n_envs"],
        "environment": environment,
        "stable_baselines3": for_baselines,
        "rllib": _for_rllib(config),
    }


def _arguments(values: Mapping[str, Any], code: Mapping[str, str]) -> str:
    """A line for each keyword. Those in `code` get that text in place of their value."""
    return "".join(f"    {key}={code.get(key, repr(value))},\n" for key, value in values.items())


def _for_stable_baselines3(config: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "gamma": config["gamma"],
        "gae_lambda": config["gae_lambda"],
        "n_steps": config["rollout_steps"],
        "batch_size": config["batch_size"],
        "n_epochs": config["n_epochs"],
        "learning_rate": config["learning_rate"],
        "clip_range": config["clip_range"],
        "ent_coef": config["entropy_coefficient"],
        "vf_coef": config["value_coefficient"],
        "max_grad_norm": config["max_grad_norm"],
        "policy_kwargs": {
            "net_arch": [config["hidden_units"]] * 2,
            "optimizer_kwargs": {"eps": config["adam_epsilon"]},
        },
    }


def _for_rllib(config: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "gamma": config["gamma"],
        "lambda_": config["gae_lambda"],
        "train_batch_size_per_learner": config["batch_size"],
        "minibatch_size": None,  # A size, even the batch's own, would add optimiser steps.
        "num_epochs": config["n_epochs"],
        "lr": [[0, config["learning_rate"]], [config["total_steps"], 0]],
        "clip_param": config["clip_range"],
        "entropy_coeff": config["entropy_coefficient"],
        "vf_loss_coeff": config["value_coefficient"],
        "vf_clip_param": 1e30,  # RLlib's cap on the value loss penalises a high γ.
        "use_kl_loss": False,
        "grad_clip": config["max_grad_norm"],
        "grad_clip_by": "global_norm",
    }
