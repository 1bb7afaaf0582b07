"""What `tune` chooses among, and its rounds. Reports need these, and none of the training."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from study.core.wording import counted

CONFIRMATION = 5
"""The last round. Four rounds of search come before it."""
INTERFACE = "interface.json"
"""The file of a run that describes its environment, so that a report needs no user code."""


class Candidate(NamedTuple):
    gamma: float
    gae_lambda: float
    memory: int
    learning_rate: float
    n_epochs: int

    @classmethod
    def default(cls, settings: Mapping[str, Any]) -> "Candidate":
        """Stable-Baselines3's γ and λ, which most users start from, with a run's own updates."""
        return cls(0.99, 0.95, 1, settings["learning_rate"], settings["n_epochs"])

    def __str__(self) -> str:
        memory = "no memory" if self.memory == 1 else f"a memory of {self.memory} observations"
        return (
            f"γ = {self.gamma:g}, λ = {self.gae_lambda:g}, {memory}, a learning rate of"
            f" {self.learning_rate:g} and {counted(self.n_epochs, 'epoch')}"
        )
