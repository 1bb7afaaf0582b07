"""The device on which a trial runs torch, for both trainers."""

import torch

from study.core.errors import InputError
from study.deep.config import PPOConfig


def training_device(config: PPOConfig) -> torch.device:
    """A GPU that was asked for is used or refused."""
    if not config.gpus_per_trial:
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise InputError(
            f"gpus_per_trial is {config.gpus_per_trial:g}, but torch {torch.__version__} finds no "
            "CUDA device on this node. Install a build with CUDA, or set gpus_per_trial=0."
        )
    return torch.device("cuda")
