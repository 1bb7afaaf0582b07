"""Repeats of plug-in planning on a known model: sample, plan on the estimate, and measure."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from study.core.arrays import Floats, Ints, Rng
from study.models.stack import Stack
from study.planning.batch import evaluate_stack, solve_stack
from study.planning.loss import worst_loss
from study.sampling.samplers import Table


class PlugInErrors(NamedTuple):
    """‖Q̂* - Q*‖∞ and ‖V* - V^π̂‖∞, each of shape (repeats,)."""

    q_error: Floats
    policy_loss: Floats


def estimate_stack(truth: Stack, n_samples: int, repeats: int, rng: Rng) -> Stack:
    """`repeats` empirical models, of one true model or of one true model each."""
    if truth.pays_by_transition:
        each = repeats // len(truth)
        tables = [Table(model) for model in truth]
        return Stack.joined([t.dense_estimates(t.shares(n_samples, each, rng)) for t in tables])
    shape = (repeats, *truth.R.shape[1:])
    return _from_counts(truth, rng.multinomial(n_samples, truth.P, shape), n_samples)


def estimate_each(truth: Stack, n_samples: int, rngs: Iterable[Rng]) -> Stack:
    """One empirical model of each true model, each from a generator of its own."""
    if truth.pays_by_transition:
        each = [estimate_stack(truth[n : n + 1], n_samples, 1, rng) for n, rng in enumerate(rngs)]
        return Stack.joined(each)
    counts = [rng.multinomial(n_samples, P) for P, rng in zip(truth.P, rngs, strict=True)]
    return _from_counts(truth, np.array(counts), n_samples)


def _from_counts(truth: Stack, counts: Ints, n_samples: int) -> Stack:
    shape = counts.shape[:3]
    P = counts / n_samples
    if not truth.mask.all():
        P *= truth.mask[..., None]
    return Stack(P, np.broadcast_to(truth.R, shape), np.broadcast_to(truth.mask, shape))


def plug_in_errors(
    truth: Stack, gamma: float, n_samples: int, repeats: int, rng: Rng
) -> PlugInErrors:
    """The errors of planning on each of the estimates that `estimate_stack` draws."""
    estimates = estimate_stack(truth, n_samples, repeats, rng)
    optimal = solve_stack(truth, [gamma]).values
    planned = solve_stack(estimates, [gamma])
    difference = _stack_q(estimates, planned.values, gamma) - _stack_q(truth, optimal, gamma)
    models = np.arange(repeats) % len(truth)
    achieved = evaluate_stack(truth, models, planned.policies[:, :, 0], gamma)
    return PlugInErrors(
        q_error=np.abs(difference).reshape(repeats, -1).max(axis=1),
        policy_loss=worst_loss(optimal[:, :, 0], achieved),
    )


def _stack_q(stack: Stack, values: Floats, gamma: float) -> Floats:
    """`Q[n, s, a]` from `values[n, s, 1]`, and 0 for a missing action."""
    expected = stack.P.reshape(len(stack), -1, stack.n_states) @ values
    return stack.R + gamma * expected.reshape(stack.R.shape)
