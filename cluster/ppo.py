"""The `ppo` study, joined to its two trainers. RLlib's lives on this side because it needs Ray."""

from importlib.util import find_spec

from study.core.errors import InputError
from study.deep.config import PPOConfig
from study.deep.trial import Trainer
from study.experiments import ppo
from study.framework.experiment import Experiment, Unit
from study.framework.stages import Stages

_EXTRAS = {"tune": ("tensorboardX",), "deep": ("torch", "tree", "lz4")}
"""Modules that show whether an extra is installed. `deep` includes `tune`."""


def require_extra(trainer: str, gpus: float) -> None:
    """The batched trainer needs no torch on a CPU."""
    extra = "deep" if trainer == "rllib" or gpus else "tune"
    if not all(map(find_spec, {*_EXTRAS["tune"], *_EXTRAS[extra]})):
        needs = "RLlib and torch" if extra == "deep" else "Ray Tune"
        raise InputError(
            f"This needs {needs}. Install shallowplan again with the extra `{extra}`, "
            f"which in a checkout is: pip install '.[{extra}]'"
        )


def trainer_named(name: str) -> Trainer:
    """The trainers are imported here, so that the driver loads neither torch nor RLlib."""
    if name == "rllib":
        from cluster.rllib import RLlibTraining

        return RLlibTraining
    from study.deep.batched import BatchedTraining

    return BatchedTraining


def units(config: PPOConfig) -> list[Unit]:
    require_extra(config.trainer, config.gpus_per_trial)
    return ppo.units(config)


def measure(config: PPOConfig, unit: Unit) -> Stages[ppo.Tables]:
    return ppo.measure(config, unit, trainer_named(config.trainer))


EXPERIMENT = Experiment(
    "ppo",
    ppo.PPOStudyConfig,
    ppo.TABLES,
    units,
    measure,
    counts="agents",
    growable=("n_agents", "gammas", "sigmas"),
    trial_resources=ppo.trial_resources,
)
