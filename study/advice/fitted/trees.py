"""Boosted trees that split only where chance would hardly explain the gain."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from study.core.arrays import Bools, Floats, Ints, group_sums
from study.policies.basis import inside

_SCORE = 17.4
"""With twice the log of the number of inputs, the least χ² of a split. Noise seldom reaches it."""
_OWN_SCORE = 14
_ROUNDS = 12
_FEWEST_ROWS = 40
_SETTINGS = {
    "objective": "none",
    "num_leaves": 8,
    "learning_rate": 0.6,
    "max_bin": 63,
    "min_data_in_bin": 1,
    "bin_construct_sample_cnt": 3000,
    "min_data_in_leaf": 15,
    "min_data_per_group": 15,
    "min_sum_hessian_in_leaf": 1e-9,
    "max_cat_to_onehot": 10_000,
    "cat_l2": 0,
    "feature_pre_filter": False,
    "force_col_wise": True,
    "num_threads": 1,
    "verbose": -1,
}
Box = tuple[tuple[int, float, float, bool], ...]
"""Conditions, as in `Basis`. The last is the split's own."""


class Split(NamedTuple):
    """`share` is that of the target's variance which it explains."""

    share: float
    box: Box


class Trees:
    """For any targets on the same `inputs[input, row]`."""

    def __init__(self, inputs: Floats, n_labels: Ints) -> None:
        import lightgbm

        self._inputs = inputs
        self._settings = _SETTINGS | {"min_gain_to_split": _SCORE + 2 * np.log(len(inputs))}
        is_label = n_labels[:, None] > 0
        self._data = lightgbm.Dataset(
            np.where(is_label & (inputs < 0), n_labels[:, None], inputs).T.astype(np.float32),
            label=np.zeros(inputs.shape[1]),
            categorical_feature=np.flatnonzero(n_labels).tolist(),
            params=self._settings,
        )
        self._can_split = inputs.shape[1] >= _FEWEST_ROWS and bool(np.ptp(inputs, axis=1).any())

    def splits(self, target: Floats, counts: Bools | None = None) -> list[Split]:
        """Only the rows that `counts` marks count."""
        import lightgbm

        weight = np.ones(len(target)) if counts is None else 1.0 * counts
        if not self._can_split or weight.sum() < _FEWEST_ROWS:
            return []
        target = target - target @ weight / weight.sum()
        total = float(weight @ target**2)
        if total < 1e-12:
            return []
        variances = []

        def in_units_of_noise(fitted: Floats, data: Any) -> tuple[Floats, Floats]:
            errors = fitted - target
            variances.append(max(weight @ errors**2, 1e-3 * total) / weight.sum())
            return errors * weight / variances[-1], weight / variances[-1]

        booster = lightgbm.Booster(self._settings, self._data)
        for _ in range(_ROUNDS):
            if booster.update(fobj=in_units_of_noise):
                break
        return [
            Split(gain * variance / total, box)
            for tree, variance in zip(booster.dump_model()["tree_info"], variances, strict=False)
            for gain, box in _walk(tree["tree_structure"], ())
        ]

    def by_action(self, target: Floats, action: Ints) -> list[Split]:
        """The splits within each action's rows, the strongest first, with shares of the whole.

        Rows with a negative action are left out.
        """
        found = [
            Split(share * target[rows].var() * rows.mean() / target.var(), box)
            for rows in action == np.unique(action[action >= 0])[:, None]
            for share, box in self.splits(target, rows)
        ]
        return sorted(found, reverse=True)

    def in_errors(self, errors: Floats, action: Ints) -> list[Split]:
        """Those of `by_action` that still stand if each box has noise of its own size.

        A few rare losses that happen to lie together would otherwise make a box.
        """

        def stands(box: Box) -> bool:
            *path, (column, low, high, _) = box
            sides = (inside(self._inputs, [*path, (column, low, high, each)]) for each in (1, 0))
            sums = ((group_sums(action[s], errors[s] ** k, 1) for k in (1, 2)) for s in sides)
            return any((total**2 > _OWN_SCORE * squares).any() for total, squares in sums)

        return [split for split in self.by_action(errors, action) if stands(split.box)]

    def shares(self, target: Floats, counts: Bools | None = None) -> Floats:
        """The share of the target's variance that each input explains."""
        return shares_of(self.splits(target, counts), len(self._inputs))


def shares_of(splits: list[Split], n_inputs: int) -> Floats:
    inputs = np.array([split.box[-1][0] for split in splits], int)
    return group_sums(inputs, np.array([split.share for split in splits]), n_inputs)


def _walk(node: dict[str, Any], path: Box) -> Iterator[tuple[float, Box]]:
    if "split_feature" in node:
        high = float(node["threshold"])
        condition = node["split_feature"], -np.inf if node["decision_type"] == "<=" else high, high
        yield node["split_gain"], (*path, (*condition, True))
        yield from _walk(node["left_child"], (*path, (*condition, True)))
        yield from _walk(node["right_child"], (*path, (*condition, False)))
