"""From a log to a decision."""

from collections.abc import Callable
from dataclasses import fields, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from study.advice.judge.hearing import Hearing
from study.advice.judge.markov import markov_test, one_step_longer
from study.advice.judge.readings import agreed, readings_of
from study.advice.judge.result import Judgement
from study.advice.logs import naming
from study.advice.logs.choosing import Progress
from study.advice.logs.findings import Findings, find
from study.advice.logs.folds import ALL_FOLDS
from study.advice.logs.reading import read_for
from study.advice.logs.result import Recommendation
from study.core.arrays import Ints
from study.core.validation import check_count
from study.core.wording import listed
from study.planning.objective import Objective
from study.readers.logs import Log
from study.readers.side_tables import read_allowed

LONGEST_MEMORY = 3
_SLIGHT_SHARE = 0.03
"""A policy of histories that differs in fewer rows is the same policy, in a more trusting model."""
_ROWS_OF_HISTORY = 50
"""Any test passes once histories are rare enough. So the median row must have this many alike."""


def recommend_discount(
    log: Any,
    discount: Any = None,
    seed: int = 0,
    *,
    average: bool = False,
    steps: int | None = None,
    rewards: Any = None,
    allowed: Any = None,
    randomised: bool = False,
    encoding: str | None = None,
    progress: Progress | None = None,
    **reading: Any,
) -> Recommendation:
    """A policy from logged steps, and whether it beats the behaviour that made them.

    Args:
        log: A table's file, a DataFrame, arrays or a Minari data set.
        discount: The objective. 0.99 by default, and 1 for the total reward until the end.
        seed: For dealing episodes into folds, and for the test of the state.
        average, steps: In place of a discount, the average reward or the total of so many steps.
        rewards: Known rewards of pairs, which replace the logged ones.
        allowed: The actions that the policy may take in each state.
        randomised: Chance alone chose the logged actions, given the state.
        encoding: That of the text files, such as "cp1251". By default it is detected.
        progress: Is called with the parts of the work that are done, and with their number.
        reading: Options of `read_log`, such as `columns`, `bins` and `endings`.

    >>> import pandas as pd
    >>> log = pd.DataFrame({"action": ["wait", "treat"] * 150, "reward": [0, 1, 1, 1] * 75})
    >>> log = log.assign(state="ill", next_state="home", terminated=True)
    >>> found = study.recommend_discount(log, discount=1)
    >>> found.verdict, found.policy["ill"], round(found.logged_value, 2), round(found.value, 2)
    ('better', 'treat', 0.75, 1.0)
    """
    objective = Objective.of(discount, average, steps)
    log = read_for(objective, log, rewards, encoding, allowed, **reading)
    if allowed is None:
        allowed = np.ones((log.n_states, log.n_actions), bool)
    else:
        allowed = read_allowed(allowed, log, encoding)
    check_count(seed, "seed", least=0)

    advised: dict[int, Ints] = {}

    @cache
    def hearing(reading: Log, memory: int) -> Hearing:
        return Hearing(_remembering(reading, memory)[0], objective, randomised, seed)

    def learn(reading: Log, memory: int) -> tuple[Recommendation, Callable[[Log], Judgement]]:
        histories, slots = _remembering(reading, memory)
        rng = np.random.default_rng(seed).spawn(1)[0]
        tell = progress or (lambda done, total: None)
        balance = hearing(reading, memory).balance()
        findings = find(histories, objective, allowed[slots[:, -1]], balance, rng, tell)

        advised[memory] = findings.policy[0, histories.state]

        def under(other: Log) -> Judgement:
            return hearing(other, memory).judge(findings.held_out, findings.folds.of_row)

        return _recommendation(reading, histories, slots, findings, under(reading)), under

    def best(reading: Log) -> tuple[Recommendation, Callable[[Log], Judgement]]:
        found, under = learn(reading, 1)
        test = hearing(reading, 1).test
        # Try histories only after a clear failure, because a false alarm also vanishes with them.
        # They would only hide a confounder, whose traces they hold.
        is_worth_trying = test and test.fails_beyond_doubt and not found.confounders
        if is_worth_trying and (memory := _shortest_memory(reading, seed)):
            longer, under_longer = learn(reading, memory)
            uses_memory = np.mean(advised[memory] != advised[1]) > _SLIGHT_SHARE
            if (
                uses_memory
                and longer.verdict == "better"
                and longer.improvement > found.improvement
            ):
                return replace(longer, markov="failed"), under_longer
            note = f"The last {memory} states together pass the test, but show no further gain."
            found = replace(found, notes=[*found.notes, note])
        return found, under

    readings = readings_of(log, objective)
    found = agreed(readings, map(best, readings))
    return replace(
        found,
        policy=replace(found.policy, is_unproven=found.verdict != "better"),
        dead_ends=log.dead_ends,
        _subject=log.subject,
    )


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
) -> Recommendation:
    """The states of `log` are histories of the `given` log's states, with these `slots`."""
    policy = naming.named_policy(given, log, slots, findings, judgement.steps is not None)
    choice = findings.choice
    unit = findings.unit
    gain = unit * choice.gamma_gain.mean
    margin = unit * choice.gamma_gain.margin
    gamma = float(findings.gammas[choice.gamma_index])
    methods = [(name, unit * g.mean, unit * g.at_least) for name, g in choice.methods.items()]
    lacking = naming.lacking_pairs(log, findings, choice.whole.estimate.task.allowed)
    notes = [*log.notes, *_assumptions(log, findings)]
    judged = replace(judgement, policy=policy, notes=notes, _source=given.name)
    found = Recommendation(
        **{each.name: getattr(judged, each.name) for each in fields(judged)},
        memory=policy.memory,
        method=choice.method,
        methods=pd.DataFrame(methods, columns=["method", "improvement", "at_least"]),
        policy_table=naming.policy_table(policy, findings),
        gamma=gamma,
        gain=gain,
        gain_interval=(gain - margin, gain + margin),
        shorter_horizon_helps=gamma < judged.discount and gain - margin > judged._rounding,
        candidates=pd.DataFrame({"gamma": findings.gammas, "gain": unit * choice.gamma_gains}),
        lacking=lacking,
        n_lacking=len(lacking),
        log_next=naming.pairs_to_log(log, findings, judged._rounding),
        dead_ends=[],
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
