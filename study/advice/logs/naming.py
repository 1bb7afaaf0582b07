"""Findings as tables, under the log's own names for states and actions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from study.advice.logs.findings import Findings
from study.advice.logs.next_data import value_of_knowing
from study.core.arrays import Bools, Ints
from study.readers.logs import Log

FEW_SAMPLES = 5
_PAIRS_TO_LOG = 10
_SLIGHT_WORTH = 0.01
"""A pair worth less than this share of the first is not listed."""


def _labels(names: Sequence[Any], numbers: Ints) -> pd.Index:
    """A state of several columns stays one tuple."""
    return pd.Index(names, object, tupleize_cols=False)[numbers].infer_objects()


def _logged_states(findings: Findings) -> Ints:
    return np.flatnonzero(findings.folds.samples.any(axis=1))


def policy_series(log: Log, findings: Findings) -> pd.Series:
    states = _logged_states(findings)
    actions = _labels(log.action_names, findings.policy[0, states])
    return pd.Series(actions, _labels(log.state_names, states).rename("state"), name="action")


def n_changed_states(findings: Findings) -> int:
    """The logged states in which the policy ever takes an action that is not the most logged."""
    samples = findings.folds.samples
    support = samples[np.arange(len(samples)), findings.policy]
    return int((support < samples.max(axis=1)).any(axis=0).sum())


def policy_table(log: Log, findings: Findings, by_step: bool) -> pd.DataFrame:
    samples = findings.folds.samples
    logged = _logged_states(findings)
    stage = np.arange(len(findings.policy)).repeat(len(logged))
    state = np.tile(logged, len(findings.policy))
    action = findings.policy[stage, state]
    usual = samples.argmax(axis=1)[state]
    usual = np.where(samples[state, action] == samples[state, usual], action, usual)
    names = _labels(log.state_names, state)
    states = pd.DataFrame({"state": names})
    if len(log.state_columns) > 1:
        states = pd.DataFrame(list(names), columns=list(log.state_columns))
    advice = pd.DataFrame(
        {
            "action": _labels(log.action_names, action),
            "support": samples[state, action],
            "usual_action": _labels(log.action_names, usual),
            "usual_support": samples[state, usual],
            "visits": samples.sum(axis=1)[state],
        }
    )
    steps = [pd.DataFrame({"step": stage})] if by_step else []
    taken = {name for part in (*steps, advice) for name in part}
    states = states.rename(columns=lambda name: f"state_{name}" if name in taken else name)
    return pd.concat([*steps, states, advice], axis=1)


def lacking_pairs(log: Log, findings: Findings, allowed: Bools) -> pd.DataFrame:
    samples = findings.folds.samples
    pairs = np.flatnonzero(allowed & (samples < FEW_SAMPLES) & samples.any(axis=1, keepdims=True))
    return _pair_table(log, findings, pairs[samples.flat[pairs].argsort(kind="stable")])


def pairs_to_log(log: Log, findings: Findings) -> pd.DataFrame:
    worth = value_of_knowing(findings).ravel()
    pairs = np.argsort(-worth, kind="stable")[:_PAIRS_TO_LOG]
    noticeable = max(_SLIGHT_WORTH * worth.max(), findings.rounding)
    pairs = pairs[worth[pairs] > noticeable]
    return _pair_table(log, findings, pairs).assign(worth=worth[pairs])


def _pair_table(log: Log, findings: Findings, pairs: Ints) -> pd.DataFrame:
    state, action = np.divmod(pairs, log.n_actions)
    return pd.DataFrame(
        {
            "state": _labels(log.state_names, state),
            "action": _labels(log.action_names, action),
            "samples": findings.folds.samples.flat[pairs],
        }
    )
