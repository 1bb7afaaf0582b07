"""A raw log as the judge needs it."""

import numpy as np
from scipy.special import softmax

from study.advice.fitted.learner import BLEND, Candidates
from study.advice.fitted.sample import Sample
from study.advice.judge.covariates import Covariate, RawState
from study.core.arrays import Floats
from study.policies.basis import chunks
from study.policies.encoding import GAP

_MOST_ADJUSTED = 10


def described(fit: Candidates, sample: Sample, names: list[str], n_rows: int) -> RawState:
    """Every input, and functions of them all that sum up how they bear on actions and returns."""
    model = fit.model
    weights = np.vstack([model.behaviour, fit.logged_values, fit.evaluate(BLEND)[0]])
    weights = (weights @ model.features.to_basis).astype(np.float32)
    fitted = np.empty((len(weights), sample.inputs.shape[1]), np.float32)
    for rows in chunks(fitted.shape[1]):
        fitted[:, rows] = weights @ model.features.basis.features(sample.inputs[:, rows])

    def covariate(name: str, values: Floats, is_label: bool = False) -> Covariate:
        is_gap = values == GAP
        if is_label:
            coded = np.where(is_gap, 0, values + 1).astype(np.int16)
        else:
            coded = np.where(is_gap, np.nan, values)
        return Covariate(name, coded[:n_rows], is_state=True, further=coded[n_rows:])

    inputs = [*map(covariate, names, sample.inputs, sample.n_labels > 0)]
    used = model.features.basis.inputs.tolist()
    return RawState(
        columns=[inputs[i] for i in dict.fromkeys([*used, *range(len(inputs))])],
        adjusted=[covariate("", each) for each in fitted[-2:]]
        + [inputs[i] for i in used[:_MOST_ADJUSTED]],
        chances=softmax(fitted[:-2, :n_rows], axis=0),
    )
