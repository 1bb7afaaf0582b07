"""The forward and backward passes of one network of `study.Agent`, in float32 on one core.

The products are written out, so that the bias and the tanh are applied while the sums are still in
registers. Activations have the axes (sample, unit), and `study.deep` explains the letters of the
shapes. H is padded to a multiple of `WIDTH` with units whose weights are 0. They get no gradient,
so they stay 0. `d_x` is ∂loss/∂x.
"""

from typing import Any, NamedTuple

import numba
import numpy as np

from study.core.arrays import Floats
from study.kernels import helper, kernel, summing
from study.kernels.lanes import larger, of_width, smaller, store

WIDTH = 16
"""A product is summed in 4 rows of this many columns: eight AVX2 registers, which is enough
independent sums to hide the latency of a multiply-add."""
TILE = 64
"""Samples that go through a network together. Their activations stay in the cache."""

_load, _splat = of_width(WIDTH, numba.float32)

# A minimax fit of tanh(x) / x as a ratio of quartics in x² on [0, 9], to a relative 2e-8.
_P1, _P2, _P3, _P4 = map(np.float32, (0.133839802, 0.00349899595, 2.06612607e-05, 1.34198198e-08))
_Q1, _Q2, _Q3, _Q4 = map(np.float32, (0.467173016, 0.0258902059, 0.000329103817, 7.80472839e-07))
_SATURATED = np.float32(9)
"""From here on tanh is 1 to within the precision of float32."""

# A plain literal would turn the arithmetic into float64.
_ONE = np.float32(1)


class Network(NamedTuple):
    """Views of one flat array, which holds the parameters or their gradient in this order."""

    first_weight: Floats  # (D, H)
    first_bias: Floats  # (H,)
    middle_weight: Floats  # (H inputs, H outputs)
    middle_bias: Floats  # (H,)
    last_weight: Floats  # (A, H)
    last_bias: Floats  # (A,)


class Shape(NamedTuple):
    """D, the padded H, and A."""

    n_inputs: int
    n_hidden: int
    n_outputs: int


SHAPE = numba.typeof(Shape(0, 0, 0))
_TENSOR = numba.float32[:, :, ::1]


@helper
def n_parameters(shape: Shape) -> int:
    """The length of a network's flat array. It is padded too, to keep the next one aligned."""
    D, H, A = shape
    return (D + H + A + 2) * H + (A + WIDTH - 1) // WIDTH * WIDTH


@helper
def network(flat: Floats, shape: Shape) -> Network:
    D, H, A = shape
    n_rows = D + H + A + 2
    rows = flat[: n_rows * H].reshape(n_rows, H)
    middle = rows[D + 1 :]
    return Network(
        rows[:D], rows[D], middle[:H], middle[H], middle[H + 1 :], flat[n_rows * H :][:A]
    )


@helper
def _tanh(x: Any) -> Any:
    """Of `WIDTH` lanes."""
    x = smaller(_splat(_SATURATED), larger(_splat(-_SATURATED), x))
    z = x * x
    top = _splat(_P1) + z * (_splat(_P2) + z * (_splat(_P3) + z * _splat(_P4)))
    bottom = _splat(_Q1) + z * (_splat(_Q2) + z * (_splat(_Q3) + z * _splat(_Q4)))
    return x * (_splat(_ONE) + z * top) / (_splat(_ONE) + z * bottom)


@helper
def _add_product(
    left: Floats, right: Floats, start: Floats, result: Floats, then_tanh: bool
) -> None:
    """result ← start + left · right. `start` is `result` itself, or one row for all."""
    R, K = left.shape
    step = 1 if len(start) == R else 0
    for column in range(0, right.shape[1], WIDTH):
        for first in range(0, R, 4):
            # Past the end, the last row is computed again, to the same numbers.
            second = min(first + 1, R - 1)
            third = min(first + 2, R - 1)
            fourth = min(first + 3, R - 1)
            a = _load(start, first * step, column)
            b = _load(start, second * step, column)
            c = _load(start, third * step, column)
            d = _load(start, fourth * step, column)
            for k in range(K):
                factors = _load(right, k, column)
                a += _splat(left[np.uintp(first), k]) * factors
                b += _splat(left[np.uintp(second), k]) * factors
                c += _splat(left[np.uintp(third), k]) * factors
                d += _splat(left[np.uintp(fourth), k]) * factors
            if then_tanh:
                a = _tanh(a)
                b = _tanh(b)
                c = _tanh(c)
                d = _tanh(d)
            store(a, result, first, column)
            store(b, result, second, column)
            store(c, result, third, column)
            store(d, result, fourth, column)


@helper
def _add_outer(left: Floats, right: Floats, total: Floats) -> None:
    """total += leftᵀ · right, a sum over the samples."""
    _add_product(left.T, right, total, total, then_tanh=False)


@helper
def _through_tanh(d_hidden: Floats, hidden: Floats, d_bias: Floats) -> None:
    """Multiply `d_hidden` by tanh's slope, 1 - hidden². Add its sum over samples to `d_bias`."""
    for column in range(0, len(d_bias), WIDTH):
        total = _load(d_bias, column)
        for sample in range(len(hidden)):
            value = _load(hidden, sample, column)
            slope = _load(d_hidden, sample, column) * (_splat(_ONE) - value * value)
            store(slope, d_hidden, sample, column)
            total += slope
        store(total, d_bias, column)


@summing
def _head(net: Network, hidden: Floats, output: Floats) -> None:
    """output ← hidden · last_weightᵀ + last_bias. Its rows are too short for `_add_product`."""
    weight = net.last_weight
    for a in range(len(weight)):
        for sample in range(len(hidden)):
            total = net.last_bias[a]
            for unit in range(hidden.shape[1]):
                total += hidden[sample, unit] * weight[a, unit]
            output[sample, a] = total


@helper
def aligned(length: int) -> Floats:
    """An empty vector that starts a cache line, so that `WIDTH` lanes lie in one line."""
    spacious = np.empty(length + WIDTH, np.float32)
    misaligned = np.intp(spacious.ctypes.data) // spacious.itemsize % WIDTH
    return spacious[WIDTH - misaligned :][:length]


@helper
def workspace(shape: Shape) -> Floats:
    """Room for both hidden layers of a tile, and for one derivative."""
    return aligned(3 * TILE * shape.n_hidden).reshape(3, TILE, shape.n_hidden)


@helper
def forward(net: Network, inputs: Floats, room: Floats, output: Floats) -> None:
    """Fill `output`, of shape (n, A), for `inputs` of shape (n, D), with n at most `TILE`."""
    first = room[0][: len(inputs)]
    second = room[1][: len(inputs)]
    _add_product(inputs, net.first_weight, net.first_bias.reshape(1, -1), first, then_tanh=True)
    _add_product(first, net.middle_weight, net.middle_bias.reshape(1, -1), second, then_tanh=True)
    _head(net, second, output)


@helper
def backward(
    net: Network,
    transposed: Floats,
    inputs: Floats,
    room: Floats,
    d_output: Floats,
    gradient: Network,
) -> None:
    """Add to `gradient`, after `forward` with the same `inputs` and `room`.

    `transposed` is a contiguous copy of the middle weight's transpose.
    """
    first = room[0][: len(inputs)]
    second = room[1][: len(inputs)]
    d_second = room[2][: len(inputs)]
    zeros = np.zeros((1, first.shape[1]), np.float32)

    for a in range(d_output.shape[1]):
        gradient.last_bias[a] += d_output[:, a].sum()
    _add_outer(d_output, second, gradient.last_weight)
    _add_product(d_output, net.last_weight, zeros, d_second, then_tanh=False)
    _through_tanh(d_second, second, gradient.middle_bias)

    _add_outer(first, d_second, gradient.middle_weight)
    d_first = second  # Free by now.
    _add_product(d_second, transposed, zeros, d_first, then_tanh=False)
    _through_tanh(d_first, first, gradient.first_bias)

    _add_outer(inputs, d_first, gradient.first_weight)


@kernel(_TENSOR(numba.float32[:, ::1], numba.intp, SHAPE, _TENSOR))
def outputs(parameters: Floats, offset: int, shape: Shape, inputs: Floats) -> Floats:
    """From the shape (G, n, D) to (G, n, A). Network g starts at `parameters[g, offset]`."""
    G, n, _ = inputs.shape
    result = np.empty((G, n, shape.n_outputs), np.float32)
    room = workspace(shape)
    for g in range(G):
        net = network(parameters[g][offset:], shape)
        for first in range(0, n, TILE):
            tile = slice(first, first + TILE)
            forward(net, inputs[g][tile], room, result[g][tile])
    return result
