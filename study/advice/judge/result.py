"""What the judge returns."""

from dataclasses import dataclass, fields, replace
from typing import Any, Literal, Self

from study.advice.judge import wording
from study.core.answers import Answer
from study.core.estimates import Comparison, Estimate, Verdict

Markov = Literal["passed", "failed", "untested"]
Reason = Literal["too few rows", "no overlap", "confounder"]
Assumption = Literal["randomised", "logged probabilities", "no hidden confounder"]


@dataclass(frozen=True, eq=False, repr=False)
class Judgement(Answer):
    """Values are from the logged starts, and are costs for a log of costs. Gains are good.

    Attributes:
        verdict: "better" if `improvement_at_least` is above 0, and "worse" if
            `improvement_at_most` is below 0.
        reason: Why it is "unproven".
        assumption: What is taken to hold of the way in which the logged actions were chosen.
        value, logged_value: Of the policy, and of the behaviour that made the log.
        improvement: Their difference.
        improvement_at_least, improvement_at_most: Each holds with 95% confidence.
        model_improvement: The whole policy's gain in the fitted model, with such bounds.
        one_step_improvement: The gain of following it at one step, by the episodes' own returns.
        trusts_model: False for raw columns, if the state failed its test, or if the returns depart
            from the model. The bounds then count only as much of its gain as the returns confirm.
        is_judged: False if the log is too short. The bounds are then the widest that the logged
            rewards allow.
        markov: Whether the logged state passed the test of being all that matters.
        adjusted_for: What the estimates allow for beside the state.
        confounders: What predicts both the action and the outcome.
        unsupported_share: The share of the policy's steps with an action that no similar row took.
        confounding_to_cancel: The share of the variation left in both the actions and the outcomes
            that a hidden cause must explain, to cancel the improvement.
        n_supporting: The number of equally weighted steps that the improvement rests on.
        loss_to_cancel: One unseen loss of this size, among so many steps, would cancel it.
        trial_episodes: A randomised trial of this size would show it, 4 times in 5.
        more_transitions: About how many more rows would show it, if any would.
        notes: What was ignored or assumed.
    """

    report = "analysis.reports.judgement:write_judgement"
    verdict: Verdict
    reason: Reason | None
    assumption: Assumption
    policy: Any
    value: float
    logged_value: float
    improvement: float
    improvement_at_least: float
    improvement_at_most: float
    model_improvement: Estimate
    one_step_improvement: Estimate
    trusts_model: bool
    is_judged: bool
    markov: Markov
    adjusted_for: list[str]
    confounders: list[str]
    unsupported_share: float
    confounding_to_cancel: float | None
    n_supporting: int
    loss_to_cancel: float | None
    trial_episodes: int | None
    more_transitions: int | None
    discount: float
    average: bool
    steps: int | None
    is_cost: bool
    n_transitions: int
    n_episodes: int | None
    notes: list[str]
    _rounding: float
    _source: str = ""
    _subject: str = ""

    @property
    def decision(self) -> str:
        return " ".join(wording.decision(self, "this policy"))

    @property
    def details(self) -> list[str]:
        return [*wording.grounds(self), *wording.notes(self)]

    def to_json(self) -> dict[str, Any]:
        """The user's policy is left out."""
        plain = Answer.to_json(replace(self, policy=None))
        for name in ("model_improvement", "one_step_improvement"):
            plain[name] = dict(zip(Estimate._fields, plain[name], strict=True))
        return plain

    @property
    def judged_fields(self) -> dict[str, Any]:
        """Its fields as a judgement, from which a fuller answer is made."""
        return {each.name: getattr(self, each.name) for each in fields(Judgement)}

    def allowing_for(self, other: "Judgement") -> Self:
        """With bounds that also hold if the other's assumptions are the true ones."""
        low = min(self.improvement_at_least, other.improvement_at_least)
        high = max(self.improvement_at_most, other.improvement_at_most)
        verdict = Comparison(Estimate(self.improvement, low, high), self._rounding).verdict
        found = replace(self, verdict=verdict, improvement_at_least=low, improvement_at_most=high)
        found = replace(
            found, confounders=list(dict.fromkeys(self.confounders + other.confounders))
        )
        if verdict == self.verdict:
            return found
        reason = other.reason if other.reason and not other.confounders else "confounder"
        return replace(found, reason=reason, more_transitions=None)
