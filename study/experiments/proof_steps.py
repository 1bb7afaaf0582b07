"""The steps of the first paper's proofs, measured on a stack of models for the `bounds` study."""

from typing import NamedTuple

import numpy as np

from study.core.arrays import Floats, Ints
from study.models.stack import Stack
from study.planning.batch import distinct_policies
from study.theory.bounds import expectation_gap_bound, extended_values, transition_distance_bound

_MOST_ENTRIES = 2**18
"""Of the k-step matrices that are multiplied together: 2 MB each, which stays in the cache."""
_LEAST_DISTANCE = 1e-5
"""Rows are rounded by about 1e-15, so a ratio to this distance is still right to 1e-10."""


class Divergence(NamedTuple):
    """How far apart two policies take the agent, against Prop. 1 or 2.

    Attributes:
        variation: δ of Def. 4 or 6, which is the distance after one step.
        excess: The most by which a later step's distance exceeds its bound, or 0 if none does.
        ratio: The largest share of its bound that a later step's distance takes.
    """

    variation: Floats
    excess: Floats
    ratio: Floats


def divergence(stack: Stack, policies: Ints, others: list[Ints], n_steps: int) -> Divergence:
    """Between `policies[n, s, g]` and each of `others`. Arrays have shape (n, len(others), G)."""
    S = stack.n_states
    both = [np.concatenate([policies, other], axis=1) for other in others]
    owner, pairs, index = distinct_policies(np.concatenate(both, axis=2))
    pairs = pairs.reshape(-1, 2, S)
    found = np.zeros((len(Divergence._fields), len(pairs)))
    differing = np.flatnonzero((pairs[:, 0] != pairs[:, 1]).any(axis=1))
    for part in np.array_split(differing, 1 + len(differing) * S * S // _MOST_ENTRIES):
        chains = stack.P[owner[part, None, None], np.arange(S), pairs[part]]
        found[:, part] = _follow(chains, n_steps)
    return Divergence(*found[:, index.reshape(len(stack), len(others), -1)])


def _follow(chains: Floats, n_steps: int) -> Divergence:
    """The divergence of each pair of transition matrices `chains[k, 2, s, s']`."""
    chains = np.ascontiguousarray(chains.swapaxes(0, 1))
    variation = _largest_distances(*chains)
    excess = np.zeros(len(variation))
    ratio = np.zeros(len(variation))
    reached = chains
    for k in range(2, n_steps + 1):
        reached = reached @ chains
        distance = _largest_distances(*reached)
        bound = transition_distance_bound(variation, k)
        excess = np.maximum(excess, distance - bound)
        ratio = np.maximum(ratio, distance / np.maximum(bound, _LEAST_DISTANCE))
    return Divergence(variation, excess, ratio)


def lemma_2(stack: Stack, policies: Ints, values: Floats, others: Ints) -> Floats:
    """The largest |pᵀV - qᵀV| over its bound among the states, of shape (n, G).

    As in the proof, p is a row of `policies[n, s, g]`, q the same row of `others[n, s]`, and V is
    `values[n, s, g]`. A state whose two rows are the same gives 0.
    """
    other_rows = _chains(stack, others)[:, :, None]
    distances = _row_distances(stack.P, other_rows)
    # The lemma ignores a constant in V, and rounding does not.
    centred = values - values.min(axis=1, keepdims=True)
    gaps = np.abs((stack.P - other_rows) @ centred[:, None])
    distance = np.take_along_axis(distances, policies, axis=2)
    gap = np.take_along_axis(gaps, policies[:, :, None], axis=2)[:, :, 0]
    bound = expectation_gap_bound(distance, centred.max(axis=1, keepdims=True))
    is_measurable = (distance > _LEAST_DISTANCE) & (bound > 0)
    return (gap / np.where(is_measurable, bound, np.inf)).max(axis=1)


class DecompositionErrors(NamedTuple):
    """Of Fact 1 as it stands, and with its series cut after one term. Both have shape (n, G)."""

    whole: Floats
    cut: Floats


def fact_1(
    stack: Stack,
    policies: Ints,
    values: Floats,
    blackwell_values: Floats,
    gammas: Floats,
    blackwell: Floats,
) -> DecompositionErrors:
    """‖left - right‖∞ as a share of the largest possible value. NaN unless γ < γ_Bw.

    `policies[n, s, g]` have `values` at `gammas[g]`, and `blackwell_values` at `blackwell[n]`.
    """
    shape = (len(stack), len(gammas))
    errors = DecompositionErrors(np.full(shape, np.nan), np.full(shape, np.nan))
    largest_reward = np.abs(np.where(stack.mask, stack.R, 0)).max(axis=(1, 2))
    largest_value = np.where(largest_reward > 0, largest_reward, 1) / (1 - blackwell)
    for g, gamma in enumerate(gammas):
        inside = np.flatnonzero(gamma < blackwell)
        chain = _chains(stack, policies[:, :, g])[inside]
        shallow = values[inside, :, g]
        whole = extended_values(chain, shallow, gamma, blackwell[inside])
        first_term = (blackwell[inside, None] - gamma) * (chain @ shallow[..., None])[..., 0]
        for error, right in ((errors.whole, whole), (errors.cut, shallow + first_term)):
            gap = np.abs(blackwell_values[inside, :, g] - right).max(axis=1)
            error[inside, g] = gap / largest_value[inside]
    return errors


def _chains(stack: Stack, policies: Ints) -> Floats:
    """`P[n, s, s']` under `policies[n, s]`."""
    return np.take_along_axis(stack.P, policies[:, :, None, None], axis=2)[:, :, 0]


def _largest_distances(chains: Floats, others: Floats) -> Floats:
    """Over the rows of `chains[k, s, s']`. NumPy reduces a short last axis slowly."""
    return np.ascontiguousarray(_row_distances(chains, others).T).max(axis=0)


def _row_distances(rows: Floats, others: Floats) -> Floats:
    return np.einsum("...j->...", np.abs(rows - others))  # Faster than `sum` on a short axis.
