"""A numba type for `LANES` floats that stay in SIMD registers.

`load(array, i, j)` reads `array[i, j, :]` and `store(value, array, i, j)` writes it. The last axis
must be contiguous and `LANES` long. With as many indices as axes, they take the lanes that start at
that element. Values support +, -, *, /, `abs`, `larger` and `smaller`. A loop over lanes would go
through memory at every step, which takes about twice as long for small systems. `of_width` gives
the `load` and `splat` of another number of lanes, or of float32.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 16
"""Four AVX2 registers: enough independent sums to hide the latency of a multiply-add."""


class _Lanes(types.Type):
    def __init__(self, width: int, element: Any = types.float64) -> None:
        scalar = ir.DoubleType() if element == types.float64 else ir.FloatType()
        self.vector = ir.VectorType(scalar, width)
        super().__init__(f"Lanes({width}, {element})")


register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.vector))


def _address(
    context: Any, builder: Any, kind: Any, array: Any, index_kinds: Any, index: Any
) -> Any:
    """A pointer to `array[*index]`, or to its first element."""
    given = zip(cgutils.unpack_tuple(builder, index), index_kinds, strict=True)
    place = [context.cast(builder, i, index_kind, types.intp) for i, index_kind in given]
    if len(place) < kind.ndim:
        place.append(context.get_constant(types.intp, 0))
    structure = context.make_array(kind)(context, builder, array)
    return cgutils.get_item_pointer(context, builder, kind, structure, place)


def of_width(width: int, element: Any = types.float64) -> tuple[Any, Any]:
    """`load` and `splat` for `width` lanes of a numba type."""
    lanes = _Lanes(width, element)
    vector = lanes.vector

    @intrinsic
    def load(typing: Any, array: Any, *index: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            address = _address(context, builder, array, values[0], signature.args[1], values[1])
            pointer = builder.bitcast(address, vector.as_pointer())
            return builder.load(pointer, align=element.bitwidth // 8)

        return lanes(array, types.StarArgTuple.from_types(index)), generate

    @intrinsic
    def splat(typing: Any, number: Any) -> Any:
        """The same float in every lane."""

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            first = builder.insert_element(vector(None), values[0], ir.IntType(32)(0))
            return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), width)(None))

        return lanes(element), generate

    return load, splat


load, splat = of_width(LANES)


@intrinsic
def store(typing: Any, value: Any, array: Any, *index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, array, values[1], signature.args[2], values[2])
        pointer = builder.bitcast(address, values[0].type.as_pointer())
        builder.store(values[0], pointer, align=array.dtype.bitwidth // 8)

    return types.void(value, array, types.StarArgTuple.from_types(index)), generate


def _binary(build: Callable[[Any, Any, Any], Any]) -> Any:
    """An operation on two values, from `build(builder, a, b)`, which emits its instructions."""

    @intrinsic
    def apply(typing: Any, a: Any, b: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return build(builder, *values)

        return a(a, a), generate

    return apply


def _arithmetic(instruction: str, *operators: Any) -> None:
    """Make Python's `operators` stand for one LLVM instruction."""
    apply = _binary(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"]))
    for symbol in operators:
        overload(symbol, inline="always")(
            lambda a, b: (lambda a, b: apply(a, b)) if isinstance(a, _Lanes) and a == b else None
        )


larger = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
smaller = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
_arithmetic("fadd", operator.add, operator.iadd)
_arithmetic("fsub", operator.sub)
_arithmetic("fmul", operator.mul)
_arithmetic("fdiv", operator.truediv)
overload(abs)(lambda a: (lambda a: larger(a, splat(0.0) - a)) if a == _Lanes(LANES) else None)
