"""One agent's whole PPO update on one core. `study.deep.update` has the equations."""

from typing import NamedTuple

import numba
import numpy as np

from study.core.arrays import Bools, Floats, Ints
from study.kernels import helper, kernel, record, summing
from study.kernels.perceptron import (
    SHAPE,
    TILE,
    Shape,
    aligned,
    backward,
    forward,
    n_parameters,
    network,
    workspace,
)

_FIRST_DECAY = 0.9
_SECOND_DECAY = 0.999
"""Adam's β₁ and β₂, as in torch."""
_FORBIDDEN = np.float32(-1e30)
"""The logit of a masked option. Its probability is 0, and 0 times its logarithm is 0 too."""


class Samples(NamedTuple):
    """One agent's part of a `Batch`, with the advantages standardised."""

    inputs: Floats  # (B, D)
    actions: Floats  # (B, A)
    masks: Bools  # (B, A), or without rows if every action is allowed
    advantages: Floats  # (B,)
    returns: Floats  # (B,)


class Settings(NamedTuple):
    """Of one update. `n_steps` counts Adam's steps before it. `edges` is the distribution's."""

    edges: Ints
    n_steps: int
    n_epochs: int
    learning_rate: float
    clip_range: float
    value_coefficient: float
    entropy_coefficient: float
    max_grad_norm: float
    norm_guard: float
    adam_epsilon: float


_VECTOR = numba.float32[::1]
_MATRIX = numba.float32[:, ::1]
_SAMPLES = record(Samples, _MATRIX, _MATRIX, numba.bool_[:, ::1], _VECTOR, _VECTOR)
_SETTINGS = record(Settings, numba.int64[::1], *[numba.int64] * 2, *[numba.float64] * 7)


@helper
def _weight(
    chosen_log: float, sample: int, samples: Samples, old_logs: Floats, clip: float, epoch: int
) -> float:
    """-∂loss/∂`chosen_log`: ρ Â / B, or 0 if ρ is past the clip in the advantage's direction.

    Epoch 0 fills `old_logs`, the logarithm of ρ's denominator, since its policy is still the one
    that acted.
    """
    if epoch == 0:
        old_logs[sample] = chosen_log
    ratio = np.exp(chosen_log - old_logs[sample])
    advantage = samples.advantages[sample]
    is_unclipped = (ratio - 1) * np.sign(advantage) <= clip
    return ratio * advantage / len(old_logs) if is_unclipped else 0.0


@helper
def _to_logit_slopes(
    logits: Floats, first: int, samples: Samples, old_logs: Floats, settings: Settings, epoch: int
) -> None:
    """Overwrite `logits`, of shape (n, A) for the samples from `first` on, with ∂loss/∂logits.

    With π a choice's softmax, that is (π - actions) `_weight` + c_H π (log π + H) / B.
    """
    B, A = samples.actions.shape
    edges = settings.edges
    probabilities = np.empty(A, np.float32)
    logs = np.empty(A, np.float32)
    for row in range(len(logits)):
        sample = first + row
        for a in range(A if len(samples.masks) else 0):
            if not samples.masks[sample, a]:
                logits[row, a] = _FORBIDDEN
        chosen_log = np.float32(0)
        for k in range(len(edges) - 1):
            options = range(edges[k], edges[k + 1])
            # exp(logit - largest) cannot overflow.
            largest = logits[row, edges[k]]
            for a in options:
                largest = max(largest, logits[row, a])
            total = np.float32(0)
            for a in options:
                logs[a] = logits[row, a] - largest
                probabilities[a] = np.exp(logs[a])
                total += probabilities[a]
            log_total = np.log(total)
            for a in options:
                probabilities[a] /= total
                logs[a] -= log_total
                chosen_log += logs[a] * samples.actions[sample, a]

        weight = _weight(chosen_log, sample, samples, old_logs, settings.clip_range, epoch)
        for a in range(A):
            logits[row, a] = (probabilities[a] - samples.actions[sample, a]) * weight

        for k in range(len(edges) - 1 if settings.entropy_coefficient else 0):
            entropy = 0.0
            for a in range(edges[k], edges[k + 1]):
                entropy -= probabilities[a] * logs[a]
            for a in range(edges[k], edges[k + 1]):
                slope = probabilities[a] * (logs[a] + entropy)
                logits[row, a] += slope * (settings.entropy_coefficient / B)


@helper
def _to_mean_slopes(
    means: Floats,
    log_std: Floats,
    d_log_std: Floats,
    first: int,
    samples: Samples,
    old_logs: Floats,
    settings: Settings,
    epoch: int,
) -> None:
    """The same for a Gaussian's `means`. It also adds ∂loss/∂`log_std` to `d_log_std`.

    With z = (action - mean) / std, the log-probability is -Σ (z² / 2 + log std), and the entropy
    is Σ log std, both up to a constant.
    """
    B, A = samples.actions.shape
    inverse_std = np.exp(-log_std)
    z = np.empty(A, np.float32)
    for row in range(len(means)):
        sample = first + row
        chosen_log = np.float32(0)
        for a in range(A):
            z[a] = (samples.actions[sample, a] - means[row, a]) * inverse_std[a]
            chosen_log -= z[a] * z[a] / np.float32(2) + log_std[a]
        weight = _weight(chosen_log, sample, samples, old_logs, settings.clip_range, epoch)
        for a in range(A):
            means[row, a] = -weight * z[a] * inverse_std[a]
            d_log_std[a] += weight * (1 - z[a] * z[a]) - settings.entropy_coefficient / B


@helper
def _to_value_slopes(values: Floats, first: int, samples: Samples, settings: Settings) -> None:
    """The same for `values`, of shape (n, 1)."""
    factor = 2 * settings.value_coefficient / len(samples.returns)
    for row in range(len(values)):
        values[row, 0] = factor * (values[row, 0] - samples.returns[first + row])


@helper
def _transpose(matrix: Floats, result: Floats) -> None:
    for i in range(len(matrix)):
        for j in range(len(matrix)):
            result[i, j] = matrix[j, i]


@summing
def _norm(vector: Floats) -> float:
    total = 0.0
    for i in range(len(vector)):
        total += np.float64(vector[i]) ** 2
    return np.sqrt(total)


@helper
def _adam(
    parameters: Floats, moments: Floats, gradient: Floats, n_steps: int, settings: Settings
) -> None:
    """Clip the gradient's norm, and take step number `n_steps` as `torch.optim.Adam` does."""
    means = moments[0]
    squares = moments[1]
    clip = np.float32(min(1, settings.max_grad_norm / (_norm(gradient) + settings.norm_guard)))
    step = np.float32(settings.learning_rate / (1 - _FIRST_DECAY**n_steps))
    correction = np.float32(1 / np.sqrt(1 - _SECOND_DECAY**n_steps))
    epsilon = np.float32(settings.adam_epsilon)
    for i in range(len(gradient)):
        slope = clip * gradient[i]
        means[i] += np.float32(1 - _FIRST_DECAY) * (slope - means[i])
        squares[i] += np.float32(1 - _SECOND_DECAY) * (slope * slope - squares[i])
        parameters[i] -= step * means[i] / (correction * np.sqrt(squares[i]) + epsilon)


@kernel(numba.void(_VECTOR, _MATRIX, SHAPE, _SAMPLES, _SETTINGS))
def update(
    parameters: Floats, moments: Floats, shape: Shape, samples: Samples, settings: Settings
) -> None:
    """`n_epochs` steps of Adam, each on all samples.

    Args:
        parameters: The policy network's, which has this `shape`, then the value network's, and
            last `log_std` if the actions are continuous.
        moments: Adam's two, of shape (2, parameters).
    """
    weights = aligned(len(parameters))
    weights[:] = parameters
    gradient = aligned(len(parameters))
    room = workspace(shape)
    transposed = aligned(shape.n_hidden**2).reshape(shape.n_hidden, shape.n_hidden)
    old_logs = np.empty_like(samples.advantages)
    value_shape = Shape(shape.n_inputs, shape.n_hidden, 1)
    networks_end = n_parameters(shape) + n_parameters(value_shape)
    log_std = weights[networks_end:]
    d_log_std = gradient[networks_end:]

    for epoch in range(settings.n_epochs):
        gradient[:] = 0
        for is_policy in (True, False):
            own = shape if is_policy else value_shape
            offset = 0 if is_policy else n_parameters(shape)
            net = network(weights[offset:], own)
            slopes = network(gradient[offset:], own)
            _transpose(net.middle_weight, transposed)
            for first in range(0, len(samples.inputs), TILE):
                inputs = samples.inputs[first : first + TILE]
                output = np.empty((len(inputs), own.n_outputs), np.float32)
                forward(net, inputs, room, output)
                if not is_policy:
                    _to_value_slopes(output, first, samples, settings)
                elif len(log_std):
                    _to_mean_slopes(
                        output, log_std, d_log_std, first, samples, old_logs, settings, epoch
                    )
                else:
                    _to_logit_slopes(output, first, samples, old_logs, settings, epoch)
                backward(net, transposed, inputs, room, output, slopes)
        _adam(weights, moments, gradient, settings.n_steps + epoch + 1, settings)

    parameters[:] = weights
