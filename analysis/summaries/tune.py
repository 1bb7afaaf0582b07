"""A run of `tune`, reduced. The search chose the winner, so only the confirmation judges it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from analysis.claims import FEWEST_CASES
from analysis.run import Run, cached_summary
from analysis.statistics import best_gain, mean
from analysis.summaries.ppo import random_return, return_spec
from study.core.arrays import Floats
from study.core.estimates import Comparison, Estimate
from study.experiments.candidates import CONFIRMATION, Candidate

MARGIN = 0.01
"""A gain counts from this share of the distance between a random policy and the better setting."""
_LAST_STRETCHES = 3
"""Of a learning curve's 25. By then the learning rate is low, so the agent is nearly final."""
TuneVerdict = Literal["better", "unproven", "default"]


@dataclass(frozen=True)
class Confirmation:
    """The mean returns of fresh agents, of shape (agents,). The winner may be the default."""

    winner: Candidate
    default: Candidate
    winner_returns: Floats
    default_returns: Floats
    random: Estimate

    @property
    def gain(self) -> Estimate:
        """Of the winner over the default, with Welch's interval."""
        is_constant = not (np.ptp(self.winner_returns) or np.ptp(self.default_returns))
        if self.winner == self.default or is_constant:
            return Estimate(*[self.winner_returns.mean() - self.default_returns.mean()] * 3)
        return best_gain([self.winner_returns], self.default_returns)[1]

    @property
    def margin(self) -> float:
        best = max(self.winner_returns.mean(), self.default_returns.mean())
        return MARGIN * abs(best - self.random.value)

    @property
    def n_agents(self) -> int:
        return min(len(self.winner_returns), len(self.default_returns))

    @property
    def verdict(self) -> TuneVerdict:
        if Comparison(self.gain, self.margin).is_better and self.n_agents >= FEWEST_CASES:
            return "better"
        return "unproven" if self.gain.value > self.margin else "default"

    @property
    def choice(self) -> Candidate:
        return self.default if self.verdict == "default" else self.winner

    @property
    def choice_return(self) -> Estimate:
        return mean(self.default_returns if self.verdict == "default" else self.winner_returns)

    @property
    def spec(self) -> str:
        means = [self.winner_returns.mean(), self.default_returns.mean(), self.random.value]
        return return_spec(means)


@dataclass(frozen=True)
class TuneSummary:
    """`searched` has each candidate's returns in the search, the highest first."""

    searched: dict[Candidate, Floats]
    confirmation: Confirmation | None


def by_candidate(run: Run, table: str, is_confirmation: bool) -> dict[Candidate, pd.DataFrame]:
    """Before format 3, all agents had the run's own learning rate and number of epochs."""
    rows = run.table(table, filters=[("round", "==" if is_confirmation else "<", CONFIRMATION)])
    rows = rows.assign(**{name: run.config[name] for name in Candidate._fields if name not in rows})
    groups = rows.groupby(list(Candidate._fields))
    return {Candidate._make(np.asarray(each).item() for each in key): own for key, own in groups}


@cached_summary
def summarise(run: Run) -> TuneSummary:
    searched, fresh = (
        {c: own.mean_return.to_numpy() for c, own in by_candidate(run, "agents", is_fresh).items()}
        for is_fresh in (False, True)
    )
    searched = dict(sorted(searched.items(), key=lambda each: -each[1].mean()))
    random = random_return(run)
    if not (run.complete and random):
        return TuneSummary(searched, None)
    default = Candidate.default(run.config)
    winner = next((candidate for candidate in fresh if candidate != default), default)
    confirmation = Confirmation(winner, default, fresh[winner], fresh[default], random)
    return TuneSummary(searched, confirmation)


def picked_agent(run: Run, choice: Candidate) -> int:
    """The seed of the confirmed agent with the highest return at the end of its training.

    Evaluation has no part in this, so the agent's evaluation is not flattered by it.
    """
    curves = by_candidate(run, "curves", is_confirmation=True)[choice]
    last = curves[curves.n_episodes > 0].groupby("seed").tail(_LAST_STRETCHES)
    if last.empty:
        return int(curves.seed.min())
    totals = (last.mean_return * last.n_episodes).groupby(last.seed).sum()
    return int((totals / last.groupby("seed").n_episodes.sum()).idxmax())
