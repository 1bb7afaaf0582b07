"""The work of one unit: some agents are trained together, and then each is evaluated."""

import sys
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from typing import NamedTuple, Protocol

from study.core.errors import InputError
from study.deep import saving
from study.deep.agent import Agent, Trained
from study.deep.config import Member, PPOConfig
from study.deep.evaluation import EvaluationResult, Evaluator
from study.deep.interface import Interface
from study.framework.experiment import Unit
from study.framework.stages import Stage, Stages


class Training(Protocol):
    """Agents in training. `iteration` counts the calls of `advance`: a rollout and an update."""

    iteration: int

    def advance(self) -> object: ...

    def trained(self) -> list[Trained]: ...

    def close(self) -> None: ...


Trainer = Callable[[PPOConfig, Interface, Sequence[Member]], Training]


class Assignment(NamedTuple):
    """A unit's data. `with_random` asks for a random policy too, on the first member's episodes."""

    members: list[Member]
    interface: Interface
    with_random: bool = False


class Trial:
    """Works through an assignment in short steps, and can be saved between any two.

    Attributes:
        trained: One for each member, once training has ended.
        evaluations: One for each member so far, and last the random policy's.
    """

    def __init__(self, config: PPOConfig, assignment: Assignment, trainer: Trainer) -> None:
        self.trained: list[Trained] = []
        self.evaluations: list[EvaluationResult] = []
        self._config = config
        self._assignment = assignment
        self._training: Training | None = trainer(config, assignment.interface, assignment.members)
        self._evaluator: Evaluator | None = None

    @property
    def is_finished(self) -> bool:
        return len(self.evaluations) == len(self._assignment.members) + self._assignment.with_random

    @property
    def fraction(self) -> float:
        """The share of the training that is done."""
        return self._training.iteration / self._config.n_iterations if self._training else 1.0

    def advance(self) -> None:
        if self._training:
            self._train(self._training)
        else:
            self._evaluate()

    def close(self) -> None:
        for part in (self._training, self._evaluator):
            if part:
                part.close()
        self._training = None
        self._evaluator = None

    def _train(self, training: Training) -> None:
        training.advance()
        if training.iteration == self._config.n_iterations:
            self.trained = training.trained()
            self.close()

    def _evaluate(self) -> None:
        if self._evaluator is None:
            member, agent = self._next_policy()
            self._evaluator = Evaluator(self._config, self._assignment.interface, member, agent)
        self._evaluator.advance()
        if self._evaluator.is_finished:
            self.evaluations.append(self._evaluator.result)
            self.close()

    def _next_policy(self) -> tuple[Member, Agent | None]:
        members = self._assignment.members
        index = len(self.evaluations)
        if index == len(members):
            return members[0], None
        agent = self.trained[index].agent
        if not agent.is_finite:
            raise InputError(f"Training diverged for {members[index]}. Lower learning_rate.")
        return members[index], agent


def run_trial(config: PPOConfig, unit: Unit, trainer: Trainer) -> Stages[Trial]:
    """Finish a unit whose data is an `Assignment`, from its checkpoint if it has one."""
    trial = _restored(config, unit) or Trial(config, unit.data, trainer)
    with closing(trial):
        while not trial.is_finished:
            yield Stage(trial.fraction, partial(saving.to_bytes, trial, config))
            trial.advance()
    return trial


def _restored(config: PPOConfig, unit: Unit) -> Trial | None:
    """One step is tried, since a pickle may hold a handle that died with its process."""
    if unit.checkpoint is None:
        return None
    try:
        trial = saving.from_bytes(unit.checkpoint, config)
        trial.advance()
    except Exception as error:
        print(f"{unit.name} starts anew: {error}", file=sys.stderr, flush=True)
        return None
    return trial
