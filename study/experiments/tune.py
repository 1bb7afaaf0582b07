"""The agents that `tune` trains. The search adds to `plan` round by round, so the run grows."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from math import ceil
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
import pyarrow as pa
from pydantic import Field, model_validator

from study.core.errors import InputError
from study.deep.checking import interface_of
from study.deep.config import Decays, Member, MemoryLength, PPOConfig, TrainingConfig
from study.deep.interface import Interface
from study.deep.trial import Assignment, Trainer, run_trial
from study.experiments import ppo
from study.experiments.candidates import CONFIRMATION, Candidate
from study.framework.config import ASCENDING, LIST, Count, NonNegative, Positive
from study.framework.experiment import Unit
from study.framework.stages import Stages

_FEWEST_SEARCHED = 6
"""Agents. The search then tries three settings."""
_MOST_AGENTS = 10_000
_FIRST_EPISODE = 2**31
"""Above the seeds of training. Every agent is evaluated on episodes of its own."""
_AXIS = Field(min_length=1), *LIST, ASCENDING

_KEYS = {
    "round": pa.int64(),
    "trainer": pa.string(),
    "gamma": pa.float64(),
    "gae_lambda": pa.float64(),
    "memory": pa.int64(),
    "learning_rate": pa.float64(),
    "n_epochs": pa.int64(),
    "seed": pa.int64(),
}
TABLES = {name: pa.schema(_KEYS | columns) for name, columns in ppo.COLUMNS.items()}


class Allotment(NamedTuple):
    """Some agents that one round trains with one candidate."""

    round: int
    gamma: float
    gae_lambda: float
    memory: int
    learning_rate: float
    n_epochs: int
    n_agents: int


class TuneConfig(TrainingConfig):
    """The settings of `tune`, which docs/tune.md explains."""

    trainer: Literal["auto", "rllib", "batched"] = "auto"
    budget: Count = 8_000_000
    n_agents: Annotated[Count, Field(ge=2)] = 10
    n_eval_episodes: Annotated[Count, Field(le=10_000)] = 30
    group_size: Count = 5
    sigma: NonNegative = 0
    gammas: Decays = (0.5, 0.8, 0.9, 0.95, 0.98, 0.99, 0.995)
    gae_lambdas: Decays = (0.5, 0.8, 0.9, 0.95, 0.98, 1)
    memories: Annotated[tuple[MemoryLength, ...], *_AXIS] = (1, 4, 16)
    learning_rates: Annotated[tuple[Positive, ...], *_AXIS] = (3e-4, 1e-3, 3e-3, 1e-2)
    epoch_counts: Annotated[tuple[Count, ...], *_AXIS] = (4, 10, 20)
    plan: tuple[Allotment, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _keep_given_values(cls, settings: dict[str, Any]) -> dict[str, Any]:
        """A learning rate or a number of epochs is not searched if it is given without its list."""
        lists = {"learning_rate": "learning_rates", "n_epochs": "epoch_counts"}
        return {many: settings[one] for one, many in lists.items() if one in settings} | settings

    @model_validator(mode="after")
    def _check_budget(self) -> Self:
        fewest = 2 * self.n_agents + _FEWEST_SEARCHED
        if self.n_searched < _FEWEST_SEARCHED:
            raise InputError(
                f"budget must be at least {fewest * self._steps_per_agent:,} steps, for {fewest} "
                "agents. Raise it, or lower total_steps or n_agents."
            )
        if self.budget // self._steps_per_agent > _MOST_AGENTS:
            raise InputError(
                f"budget pays for more than {_MOST_AGENTS:,} agents. Raise total_steps."
            )
        return self

    @property
    def axes(self) -> dict[str, tuple[float, ...]]:
        """The values to choose from, for each field of a `Candidate`."""
        lists = self.gammas, self.gae_lambdas, self.memories, self.learning_rates, self.epoch_counts
        return dict(zip(Candidate._fields, lists, strict=True))

    @property
    def default(self) -> Candidate:
        return Candidate.default(dict(self))

    @property
    def _steps_per_agent(self) -> int:
        return self.n_iterations * self.batch_size

    @property
    def n_searched(self) -> int:
        """The agents that the budget pays for, beside those of the confirmation."""
        return self.budget // self._steps_per_agent - 2 * self.n_agents

    def training(self, memory: int) -> PPOConfig:
        """The settings of the agents with this memory."""
        trainer = "batched" if self.trainer == "auto" else self.trainer
        shared = {key: getattr(self, key) for key in TrainingConfig.model_fields}
        own = {"memory": memory, "trainer": trainer, "sigmas": self.sigma}
        return PPOConfig.parse(shared | own)

    def shrunk_to(self, stored: Mapping[str, Any], keys: Collection[str]) -> Self:
        return self.model_copy(
            update={"plan": tuple(Allotment(*entry) for entry in stored["plan"])}
        )

    def notes(self) -> list[str]:
        return list(self.interface().notes)

    def interface(self) -> Interface:
        """Without memory."""
        return interface_of(self.training(self.default.memory))


def units(config: TuneConfig, interface: Interface) -> list[Unit]:
    """Groups of agents with one round and one memory. The largest of a round start first."""
    largest = replace(interface, memory=config.memories[-1])
    training = config.training(largest.memory)
    group_size = ppo.checked_group_size(training, largest)

    groups: dict[tuple[int, int], list[Member]] = {}
    for allotment, member in _agents(config):
        groups.setdefault((allotment.round, allotment.memory), []).append(member)

    planned: list[tuple[int, Unit]] = []
    lacks_random = True
    for number, memory in sorted(groups, key=lambda key: (key[0], -key[1])):
        agents = groups[number, memory]
        parts = np.array_split(np.array(agents), ceil(len(agents) / group_size))
        for index, members in enumerate(parts):
            with_random = lacks_random and number == CONFIRMATION
            lacks_random &= not with_random
            own = Assignment(list(members), replace(interface, memory=memory), with_random)
            name = f"round{number}-memory{memory}-{index:06d}"
            planned.append((number, Unit(name, range(len(members)), own)))
    planned.sort(key=lambda each: (each[0], -len(each[1].ids)))
    return [unit for _, unit in planned]


def round_of(unit: Unit) -> int:
    return int(unit.name.partition("-")[0].removeprefix("round"))


def _agents(config: TuneConfig) -> Iterator[tuple[Allotment, Member]]:
    """No two agents of a run share a seed, or an episode of evaluation."""
    allotments = (each for each in config.plan for _ in range(each.n_agents))
    for seed, own in enumerate(allotments):
        first_episode = _FIRST_EPISODE + seed * config.n_eval_episodes
        yield (
            own,
            Member(
                own.gamma,
                config.sigma,
                seed,
                own.gae_lambda,
                first_episode,
                own.learning_rate,
                own.n_epochs,
            ),
        )


def measure(
    config: TuneConfig, unit: Unit, trainer_named: Callable[[str], Trainer]
) -> Stages[ppo.Tables]:
    interface = unit.data.interface
    training = config.training(interface.memory)
    trial = yield from run_trial(training, unit, trainer_named(training.trainer))
    rounds = [allotment.round for allotment, _ in _agents(config)]
    keys = [
        {
            "round": rounds[member.seed],
            "trainer": training.trainer,
            "gamma": member.gamma,
            "gae_lambda": member.gae_lambda,
            "memory": interface.memory,
            "learning_rate": member.learning_rate,
            "n_epochs": member.n_epochs,
            "seed": member.seed,
        }
        for member in unit.data.members
    ]
    return ppo.tables_of(training, unit.data, trial, keys)
