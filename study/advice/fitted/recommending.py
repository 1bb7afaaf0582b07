"""The recommendation from one reading of a log of raw columns."""

from dataclasses import replace
from functools import cache, reduce

import pandas as pd

from study.advice.fitted.findings import CLEAR_LEAD, RawLog, on_one_thread
from study.advice.fitted.learner import BLEND, Candidates, Method
from study.advice.judge.hearing import Hearing
from study.advice.judge.result import Judgement
from study.advice.logs.choosing import Choice, choose
from study.advice.logs.request import LONGEST_MEMORY, Judged, Request
from study.advice.logs.result import FittedRecommendation
from study.advice.logs.scoring import TWO_SIDED, Gain
from study.core.wording import amount
from study.policies.fitted import FittedPolicy
from study.readers.logs import Log


@on_one_thread
def from_raw_columns(reading: Log, request: Request) -> Judged:
    (found, under), needs_memory = _learnt(reading, request, 1)
    if not needs_memory:
        return found, under
    (longer, under_longer), _ = _learnt(reading, request, LONGEST_MEMORY)
    leads = longer.improvement > CLEAR_LEAD * found.improvement or found.verdict != "better"
    if not (longer.memory > 1 and longer.verdict == "better" and leads):
        note = "Earlier rows predict the outcomes better, but show no clear further gain."
        return replace(found, notes=[*found.notes, note]), under
    if found.verdict == "better" and len(request.readings) == 1:
        note = (
            "On a table with no episodes, the policy goes by each row alone. It then gains"
            f" {amount(found.improvement)}, and at least {amount(found.improvement_at_least)}."
        )
        policy = replace(longer.policy, plan_alone=found.policy.plan)
        longer = replace(longer, policy=policy, notes=[*longer.notes, note])
    return longer, under_longer


def _learnt(log: Log, request: Request, memory: int) -> tuple[Judged, bool]:
    """With whether more memory is worth trying."""
    objective, seed = request.objective, request.seed
    raw = RawLog(log, objective, seed, memory, request.allowed[0], request.regressor)
    choice = choose(raw.learner, request.progress)
    whole, method = choice.whole, choice.method
    state = raw.state(whole)
    policies = [raw.ask(raw.policy(*each)) for each in choice.held_out]
    rule_lists = [raw.ask(raw.rules(raw.explainer(*each))) for each in choice.held_out]

    @cache
    def judged(reading: Log) -> list[Judgement]:
        hearing = Hearing(reading, objective, request.is_randomised, seed, raw=state)
        return hearing.judge_each([policies, rule_lists], raw.fold_of_row)

    policy, explainer = raw.policy(whole, method), raw.explainer(whole, method)
    of_policy, of_rules = judged(log)
    of_rules = reduce(
        Judgement.allowing_for, (judged(each)[1] for each in request.readings), of_rules
    )
    rules = replace(raw.rules(explainer), is_unproven=of_rules.verdict != "better")
    names = [raw.input_names[i] for i in explainer.importance]
    gamma = raw.learner.methods[method].gamma
    # The shorter horizons are the blend's, so they are set against its plan for the objective.
    rival = method if gamma < objective.discount else BLEND
    lead = Gain.of((each[rival] - each[BLEND] for each in choice.scores), TWO_SIDED)
    gain, margin = raw.unit * lead.mean, raw.unit * lead.margin
    is_gain = of_policy.improvement > of_policy._rounding
    found = FittedRecommendation(
        **replace(of_policy, policy=policy, _source=log.name).judged_fields,
        memory=policy.memory,
        method=method,
        methods=choice.table(raw.unit),
        policy_table=pd.DataFrame({"rule": rules.sentences}),
        gamma=gamma,
        gain=gain,
        gain_interval=(gain - margin, gain + margin),
        shorter_horizon_helps=gain > margin,
        candidates=_horizons(choice, raw),
        rules_judgement=replace(of_rules, policy=rules, _source=log.name),
        rules_share=of_rules.improvement / of_policy.improvement if is_gain else None,
        importance=pd.DataFrame({"column": names, "share": explainer.importance.values()}),
        _examples=_examples(log, policy, whole, list(explainer.importance)),
    )
    needs_memory = memory == 1 and raw.needs_memory(choice, LONGEST_MEMORY)
    return (found, lambda reading: judged(reading)[0]), needs_memory


def _horizons(choice: Choice[Candidates, tuple[Candidates, str]], raw: RawLog) -> pd.DataFrame:
    rows = []
    for name, method in raw.learner.methods.items():
        if method == Method(BLEND, method.gamma):
            own = Gain.of((each[name] for each in choice.scores), TWO_SIDED)
            lead = own.mean - choice.methods[BLEND].mean
            gains = lead, own.mean, own.mean - own.margin, own.mean + own.margin
            rows.append((method.gamma, *(raw.unit * each for each in gains)))
    return pd.DataFrame(sorted(rows), columns=["gamma", "gain", "improvement", "low", "high"])


def _examples(log: Log, policy: FittedPolicy, whole: Candidates, inputs: list[int]) -> pd.DataFrame:
    steps = whole.model.anchored
    main = [i for i in inputs if i < len(log.state_columns)][:2]
    chosen = steps.action, policy.plan.actions(steps.now)
    logged, advised = (pd.Series(policy.actions.named(each)) for each in chosen)
    columns = log.observations.iloc[steps.row, main].reset_index(drop=True)
    return pd.concat([columns, logged.rename("logged"), advised.rename("advised")], axis=1)
