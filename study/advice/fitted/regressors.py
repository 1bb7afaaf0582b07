"""Fitted Q iteration with a user's own scikit-learn regressor."""

from copy import deepcopy
from typing import Any

import numpy as np

from study.advice.fitted.model import Model
from study.core.arrays import Floats
from study.core.errors import InputError
from study.policies.basis import coordinates

_SWEEPS = 3
"""They start from the blend's values, which already look far ahead."""
_FEWEST_ROWS = 10


def checked_regressor(given: Any) -> Any:
    """From a regressor, its class, or the `module:name` of either."""
    if isinstance(given, str):
        from study.framework.extensions import resolve

        given = resolve(given, "regressor", {}).target
    if given is not None and not (hasattr(given, "fit") and hasattr(given, "predict")):
        raise InputError(f"A regressor has the methods fit and predict, unlike {given!r:.60}.")
    return given() if isinstance(given, type) else given


def planned_by(regressor: Any, model: Model) -> Floats:
    """Its Q as `[action, feature]`. In our own features it can be saved without pickle."""
    sample, planner, basis = model.searched, model.planner, model.features.basis
    gamma, anchors = model.task.gamma, planner.anchors
    seen, asked = (
        coordinates(each.now[basis.inputs], basis.n_labels).T for each in (sample, model.anchored)
    )
    values = model.values
    for _ in range(1 if sample.ends.all() else _SWEEPS):
        returns = sample.reward + gamma * sample.goes_on * (model.targets.following @ values)
        Q = anchors.values(planner.backup(values, gamma))
        for action in np.flatnonzero(np.bincount(sample.action) >= _FEWEST_ROWS):
            rows = sample.action == action
            try:
                own = deepcopy(regressor)
                own.fit(seen[rows], returns[rows])
                Q[action] = np.asarray_chkfinite(own.predict(asked)).ravel()
            except Exception as error:
                raise InputError(f"The regressor failed with {error!r:.300}.") from error
        values = anchors.projected(Q, anchors.best(Q))
    return (Q - Q.mean(axis=0)) @ anchors.features @ anchors.inverse
