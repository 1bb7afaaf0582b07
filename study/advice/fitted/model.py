"""Everything that is fitted to one part of a raw log.

A first, smooth fit on some of the rows shows what it lacks: columns, directions, and boxes in which
it errs. The second fit has those, and all the rows.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag
from scipy.special import softmax

from study.advice.fitted.chances import Endings, fit_behaviour
from study.advice.fitted.features import Features, applied
from study.advice.fitted.moments import Moments, Targets
from study.advice.fitted.planning import Anchors, Planner, n_sweeps
from study.advice.fitted.ridge import Prior
from study.advice.fitted.sample import Sample
from study.advice.fitted.screening import overlooked, relevance, steering_splits
from study.advice.fitted.trees import Trees
from study.core.arrays import Bools, Floats, Ints, Rng
from study.policies.basis import CHUNK, coordinates
from study.policies.fitted import Plan, is_supported

_SEARCHED_ROWS = 16_000
_ANCHORS = 2_000
_LANDMARKS = 140
_MOST_INPUTS = 24
_MOST_BOXES = 36
"""For each of the regression's errors, the luck of the endings, and the reward."""
_STEERING_BOXES = 8
_UNKNOWNS = 400, 800
_STEPS_OF_UNKNOWN = 10
_VARIANCE = 0.01
"""Before any data, a column explains this share of what the noise does."""
_REFITS = 3
_TRIAL_SWEEPS = 12
_MOST_WEIGHT = 10
_FARTHER = 2
"""A row is far from the log at this many times the greatest distance of a logged one."""


@dataclass(frozen=True)
class Task:
    """Attributes:

    gamma: The discount that the regression's penalties are fitted for.
    allowed: For each action.
    """

    gamma: float
    allowed: Bools


class Model:
    """Attributes:

    searched: The steps that were searched for columns and boxes.
    anchored: Some of those, in random order.
    values: The V of a short plan, as weights of the features.
    behaviour: `[action, feature]`, the behaviour policy's logits.
    """

    def __init__(self, sample: Sample, task: Task, rng: Rng) -> None:
        self.task, self.n_steps, self._rng = task, len(sample), rng
        self.searched = searched = sample.some(_SEARCHED_ROWS, rng)
        self.anchored = searched[rng.permutation(len(searched))[:_ANCHORS]]
        self._span = min(sample.reward.min(), 0), max(sample.reward.max(), 0)
        trees = Trees(searched.now, searched.n_labels)
        steering = steering_splits(searched, trees)
        weight = relevance(searched, steering)
        n_unknowns = int(np.clip(len(sample) / _STEPS_OF_UNKNOWN, *_UNKNOWNS))
        inputs = np.argsort(-weight, kind="stable")[: np.clip((weight > 0).sum(), 1, _MOST_INPUTS)]
        of_axes = np.repeat(weight[inputs], np.maximum(sample.n_labels[inputs], 1)) + 1e-9
        self._order = _order_of_actions(searched, inputs, of_axes)
        first = Features(self.anchored, inputs, np.diag(of_axes**0.2), [], _LANDMARKS // 2)
        self._fit(searched, first, n_unknowns // 2)

        Q = self.planner.backup(self.values, task.gamma)
        errors = [each for each in self.errors() if each.any()]
        found = [trees.in_errors(each, searched.action) for each in errors]
        counts = self.targets.weight > 0
        found.append(trees.by_action(self.targets.reward, np.where(counts, searched.action, -1)))
        splits = [split for each in found for split in each[:_MOST_BOXES]]
        boxes = list(dict.fromkeys(split.box for split in splits + steering[:_STEERING_BOXES]))
        log_p = sum((overlooked(searched, each, self._order) for each in errors), 0 * weight)
        missed = [i for i in np.argsort(log_p)[:_MOST_INPUTS] if log_p[i] < 0]
        more = np.setdiff1d([*missed, *(each[0] for box in boxes for each in box)], inputs)
        metric = self.features.steepest_metric(self.anchored, Q, of_axes)
        n_axes = np.maximum(sample.n_labels[more.astype(int)], 1).sum()
        metric = block_diag(metric, 0.4 * np.linalg.norm(metric, axis=0).max() * np.eye(n_axes))
        inputs = np.append(inputs, more).astype(int)
        self._fit(sample, Features(self.anchored, inputs, metric, boxes, _LANDMARKS), n_unknowns)

    def _fit(self, sample: Sample, features: Features, n_unknowns: int) -> None:
        searched, gamma, self.features = self.searched, self.task.gamma, features
        around = features.around(searched)
        self.behaviour = fit_behaviour(features, around[0], searched.action, sample.n_actions)
        self._endings = Endings.of(features, sample, self._order, self._rng)
        self.targets = self._targets(searched, *around)
        self._moments = Moments.empty(sample.n_actions, len(features))
        if sample is searched:
            self._moments.add(self.targets)
        else:
            for start in range(0, len(sample), 4 * CHUNK):
                part = sample[start : start + 4 * CHUNK]
                self._moments.add(self._targets(part, *features.around(part)))
        self._moments.mend_rounding()
        at = features.at(self.anchored.now)
        chances = softmax(applied(self.behaviour, at), axis=0)
        anchors = Anchors(at, chances, is_supported(chances, self.task.allowed))
        prior = Prior.of(features, self._order, _VARIANCE, n_unknowns)
        self.planner = planner = Planner(prior, self._moments, anchors)
        for turn in range(_REFITS):
            if turn < 2:
                self.values = self._trial_values(planner, gamma)
            errors, _ = self.errors()
            freedom = 1 - planner.prior.determined(planner.root).sum() / len(sample)
            noise = np.average(errors**2, weights=self.targets.weight) / max(freedom, 0.1) + 1e-10
            unknowns = planner.unknowns(self.values, gamma)
            planner.refit(planner.prior.refitted(unknowns, planner.root, float(noise)))

    def _targets(self, sample: Sample, now: Floats, following: Floats) -> Targets:
        chance: Floats = np.zeros(len(sample))
        final = chance
        weight: Floats = np.ones(len(sample))
        if not np.isnan(sample.propensity).any():
            # Whatever else steered the actions shows in how these two probabilities differ.
            fitted = softmax(applied(self.behaviour, now), 0)[sample.action, np.arange(len(sample))]
            weight = np.clip(fitted / sample.propensity, 1e-3, _MOST_WEIGHT)
        if self._endings:
            chance, final = self._endings.at(now, sample.action)
            # Where most steps end, too few go on to stand for the rest.
            weight = weight * ~(sample.ends & (chance < 0.5))
            chance = chance * (chance < 0.5)
        return Targets(sample, now, following, weight, chance, final)

    def _trial_values(self, planner: Planner, gamma: float) -> Floats:
        return planner.plan(gamma, min(n_sweeps(gamma), _TRIAL_SWEEPS), self._span)[1]

    def errors(self) -> tuple[Floats, Floats]:
        """Those of `Targets.errors`, for the steps that were `searched`."""
        gamma = self.task.gamma
        return self.targets.errors(self.planner.backup(self.values, gamma), self.values, gamma)

    def restricted(self, is_left_out: Bools) -> Planner:
        """The planner without some of the features."""
        prior = self.planner.prior.without(is_left_out)
        return Planner(prior, self._moments, self.planner.anchors)

    def scores(self, planner: Planner, gamma: float, sweeps: int, caution: float) -> Floats:
        """`[sweep, action, feature]`: Q less `caution` posterior deviations of the advantage."""
        values = self._trial_values(planner, gamma)
        errors = sum(self.targets.errors(planner.backup(values, gamma), values, gamma))
        penalty = caution * np.sqrt(np.mean(np.square(errors))) * self.planner.doubt
        return planner.plan(gamma, sweeps, self._span, penalty)[0]

    def as_plan(self, scores: Floats) -> Plan:
        basis, to_basis = self.features.basis, self.features.to_basis
        likeness = basis.features(self.anchored.now)[basis.kernel_rows].max(axis=0).min()
        return Plan(
            basis=basis,
            scores=((scores - scores.mean(axis=1, keepdims=True)) @ to_basis).astype(np.float32),
            behaviour=(self.behaviour @ to_basis).astype(np.float32),
            allowed=self.task.allowed,
            least_likeness=min(float(likeness), 0.9) ** _FARTHER**2,
        )


def _order_of_actions(sample: Sample, inputs: Ints, relevance: Floats) -> Floats:
    """The direction in which the actions' effects differ most, as those of doses do."""
    now, following = (
        coordinates(each[inputs], sample.n_labels[inputs])
        for each in (sample.now, sample.following)
    )
    design = np.vstack([now, sample.action == np.arange(sample.n_actions)[:, None]], dtype=float)
    changes = (following - now) * np.sqrt(relevance)[:, None]
    outcomes = np.vstack([changes, sample.reward / (sample.reward.std() or 1)])
    slopes = np.linalg.solve(design @ design.T + np.eye(len(design)), design @ outcomes.T)
    effects = slopes[len(now) :]
    return np.linalg.svd(effects - effects.mean(axis=0), full_matrices=False)[0][:, 0]
