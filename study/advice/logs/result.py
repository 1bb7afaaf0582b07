"""What `recommend_discount` returns."""

from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from study.advice.judge.result import Judgement
from study.advice.logs import wording
from study.policies.fitted import FittedPolicy
from study.policies.rules import RulePolicy
from study.policies.table import TablePolicy

_LISTED_PAIRS = 1000


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Recommendation(Judgement):
    """A policy from a log, judged on episodes that did not choose it.

    Attributes:
        policy: Unless the verdict is "better", it is only a guess.
        memory: How many of an episode's latest rows the policy looks at.
        method: How the policy was planned.
        methods: Each `method` with its own held-out `improvement` and the bound `at_least`.
        policy_table: The policy, or its rules, as a table.
        gamma: The best single discount to plan with.
        gain, gain_interval: What planning at such a discount gains over planning at the
            objective, held out, with a 95% interval.
        shorter_horizon_helps: Whether that interval lies above 0.
        candidates: Each `gamma` that was compared, with its held-out `gain`.
    """

    report = "analysis.reports.recommendation:write_recommendation"
    memory: int
    method: str
    methods: pd.DataFrame
    policy_table: pd.DataFrame
    gamma: float
    gain: float
    gain_interval: tuple[float, float]
    shorter_horizon_helps: bool
    candidates: pd.DataFrame

    @property
    def decision(self) -> str:
        return wording.decision(self)

    def to_json(self) -> dict[str, Any]:
        """A guess is not given as the `policy`."""
        fields = Judgement.to_json(self)
        if self.verdict == "better":
            return fields | {"policy": self.policy.to_json()}
        guess = {"unproven_guess": self.policy.to_json(), "guess_table": fields["policy_table"]}
        return fields | {"policy_table": None} | guess


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TableRecommendation(Recommendation):
    """From a log whose states repeat.

    Attributes:
        policy: It has advice for each logged state. With `memory`, its states are histories.
        policy_table: With each action's `support`, and the `usual_action` beside it.
        gamma: For plain planning on the log's own frequencies.
        lacking: The pairs with fewer than 5 `samples`, fewest first. JSON has the first 1,000.
        log_next: The pairs that are most `worth` knowing better, with their `samples`.
        dead_ends: States that were often reached, not as the end of an episode, and never left.
    """

    policy: TablePolicy
    lacking: pd.DataFrame
    n_lacking: int
    log_next: pd.DataFrame
    dead_ends: list[Any]
    n_changed_states: int

    @property
    def has_sound_model(self) -> bool:
        """Whether the log's own frequencies can be trusted, as the advice on discounts does."""
        return not self.confounders and (self.markov != "failed" or self.memory > 1)

    @property
    def details(self) -> list[str]:
        return wording.table_details(self)

    def to_json(self) -> dict[str, Any]:
        return Recommendation.to_json(replace(self, lacking=self.lacking.head(_LISTED_PAIRS)))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FittedRecommendation(Recommendation):
    """From a log of raw columns.

    Attributes:
        gamma: The discount that the policy was planned with.
        candidates: Also each one's `improvement` on the logged behaviour, from `low` to `high`.
        rules_judgement: Of the `rules`, which are its policy.
        rules_share: Their improvement as a share of the policy's, if that is above 0.
        importance: Each `column` that the policy uses, with the `share` of its gain that is lost
            if the column is shuffled.
    """

    policy: FittedPolicy
    rules_judgement: Judgement
    rules_share: float | None
    importance: pd.DataFrame
    _examples: pd.DataFrame
    """Some rows' two main columns, their logged action, and the advised one."""

    @property
    def rules(self) -> RulePolicy:
        """A few plain rules that come close to the policy."""
        return self.rules_judgement.policy

    @property
    def details(self) -> list[str]:
        return wording.fitted_details(self)
