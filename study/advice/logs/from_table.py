"""The recommendation from one reading of a log whose states repeat."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

from study.advice.judge.hearing import Hearing
from study.advice.judge.markov import markov_test, one_step_longer
from study.advice.judge.result import Judgement
from study.advice.logs import naming
from study.advice.logs.findings import Findings, find
from study.advice.logs.folds import ALL_FOLDS
from study.advice.logs.request import LONGEST_MEMORY, Judged, Request
from study.advice.logs.result import TableRecommendation
from study.advice.logs.scoring import TWO_SIDED, Gain
from study.core.arrays import Ints
from study.core.wording import listed
from study.readers.logs import Log

_SLIGHT_SHARE = 0.03
"""A policy of histories that differs in fewer rows is the same policy, in a more trusting model."""
_ROWS_OF_HISTORY = 50
"""Any test passes once histories are rare enough. So the median row must have this many alike."""


def from_table(reading: Log, request: Request) -> Judged:
    objective, seed = request.objective, request.seed

    @cache
    def hearing(log: Log, memory: int) -> Hearing:
        return Hearing(_remembering(log, memory)[0], objective, request.is_randomised, seed)

    def learn(memory: int) -> tuple[Judged, Ints]:
        """With the action that it advises in each row."""
        histories, slots = _remembering(reading, memory)
        rng = np.random.default_rng(seed).spawn(1)[0]
        balance = hearing(reading, memory).balance()
        allowed = request.allowed[slots[:, -1]]
        findings = find(histories, objective, allowed, balance, rng, request.progress)

        def under(other: Log) -> Judgement:
            return hearing(other, memory).judge(findings.held_out, findings.folds.of_row)

        found = _recommendation(reading, histories, slots, findings, under(reading))
        return (found, under), findings.policy[0, histories.state]

    (found, under), advised = learn(1)
    test = hearing(reading, 1).test
    # Try histories only after a clear failure, because a false alarm also vanishes with them.
    # They would only hide a confounder, whose traces they hold.
    is_worth_trying = test and test.fails_beyond_doubt and not found.confounders
    if is_worth_trying and (memory := _shortest_memory(reading, seed)):
        (longer, under_longer), advised_longer = learn(memory)
        uses_memory = np.mean(advised_longer != advised) > _SLIGHT_SHARE
        if uses_memory and longer.verdict == "better" and longer.improvement > found.improvement:
            return replace(longer, markov="failed"), under_longer
        note = f"The last {memory} states together pass the test, but show no further gain."
        found = replace(found, notes=[*found.notes, note])
    return found, under


def _remembering(log: Log, memory: int) -> tuple[Log, Ints]:
    """The log whose states are the last so many, and the slots of each such history."""
    histories, slots = log, np.arange(log.n_states)[:, None]
    for _ in range(memory - 1):
        histories, slots = one_step_longer(histories, slots, log)
    return histories, slots


def _shortest_memory(log: Log, seed: int) -> int | None:
    """The length of the shortest histories that pass the test."""
    for memory in range(2, LONGEST_MEMORY + 1):
        histories, _ = _remembering(log, memory)
        _, place, alike = np.unique(histories.pair, return_inverse=True, return_counts=True)
        if np.median(alike[place]) < _ROWS_OF_HISTORY:
            return None
        test = markov_test(histories, np.random.default_rng(seed))
        if test and test.passes_amply:
            return memory
    return None


def _recommendation(
    given: Log, log: Log, slots: Ints, findings: Findings, judgement: Judgement
) -> TableRecommendation:
    """The states of `log` are histories of the `given` log's states, with these `slots`."""
    policy = naming.named_policy(given, log, slots, findings, judgement.steps is not None)
    choice = findings.choice
    unit = findings.unit
    shortened = Gain.of((each.shortened for each in choice.held_out), TWO_SIDED)
    gain, margin, gamma = unit * shortened.mean, unit * shortened.margin, findings.gamma
    gamma_gains = sum(each.gamma_gains for each in choice.held_out)
    lacking = naming.lacking_pairs(log, findings, choice.whole.estimate.task.allowed)
    notes = [*log.notes, *_assumptions(log, findings)]
    judged = replace(judgement, policy=policy, notes=notes, _source=given.name)
    found = TableRecommendation(
        **judged.judged_fields,
        memory=policy.memory,
        method=choice.method,
        methods=choice.table(unit),
        policy_table=naming.policy_table(policy, findings),
        gamma=gamma,
        gain=gain,
        gain_interval=(gain - margin, gain + margin),
        shorter_horizon_helps=gamma < judged.discount and gain - margin > judged._rounding,
        candidates=pd.DataFrame({"gamma": findings.gammas, "gain": unit * gamma_gains}),
        lacking=lacking,
        n_lacking=len(lacking),
        log_next=naming.pairs_to_log(log, findings, judged._rounding),
        dead_ends=given.dead_ends,
        n_changed_states=naming.n_changed_states(findings),
    )
    is_sound = found.is_judged and found.has_sound_model
    return found if is_sound else replace(found, shorter_horizon_helps=False)


def _assumptions(log: Log, findings: Findings) -> list[str]:
    notes = []
    folds = findings.folds
    planned_on = findings.choice.whole.estimate.samples
    if n_cut := round(folds.tally(ALL_FOLDS).count.sum() - planned_on.sum()):
        notes.append(f"Rows that lead to where the log breaks off were left out ({n_cut:,}).")
    support = folds.samples[np.arange(log.n_states), findings.policy[0]]
    if len(untried := np.flatnonzero((support == 0) & folds.samples.any(axis=1))):
        names = listed(log.state_names[state] for state in untried)
        notes.append(f"Where no allowed action was ever tried, the action is a guess: {names}.")
    return notes
