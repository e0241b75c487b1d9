"""Lanes: one SIMD register of float64 as a Numba type, so that plain formulas run on several rows at once.

Left to itself LLVM spills the sixteen sums of a tile, and calls exp and log one number at a time.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, overload, register_model

_FEATURES = (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")
WIDTH = 8 if "+avx512f" in _FEATURES else 4 if "+avx" in _FEATURES else 2
REGISTERS = 32 if "+avx512f" in _FEATURES or "+neon" in _FEATURES else 16

INT32, INT64, DOUBLE = ir.IntType(32), ir.IntType(64), ir.DoubleType()
VECTOR, BITS = ir.VectorType(DOUBLE, WIDTH), ir.VectorType(INT64, WIDTH)


class LanesType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(name="Lanes")


LANES = LanesType()


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, VECTOR)


def _repeated(builder: Any, value: Any) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, WIDTH)(None), value, INT32(0))
    return pick(builder, first, first, [0] * WIDTH)


def pick(builder: Any, first: Any, second: Any, places: Any) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(INT32, len(places))(list(places)))


def _as_lanes(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    return [
        value if kind == LANES else _repeated(builder, context.cast(builder, value, kind, types.float64))
        for value, kind in zip(values, signature.args, strict=True)
    ]


def _unary(emit: Callable[..., Any]) -> Any:
    @intrinsic  # type: ignore[untyped-decorator]
    def operation(typing: Any, a: Any) -> Any:
        return LANES(a), lambda *call: emit(call[1], *_as_lanes(*call))

    return operation


def _define_binary(function: Any, emit: Callable[..., Any]) -> None:
    @intrinsic  # type: ignore[untyped-decorator]
    def operation(typing: Any, a: Any, b: Any) -> Any:
        return LANES(a, b), lambda *call: emit(call[1], *_as_lanes(*call))

    def choose(a, b):  # type: ignore[no-untyped-def]  # Numba wants this signature to match the lambda's
        return (lambda a, b: operation(a, b)) if LANES in (a, b) else None

    overload(function)(choose)


def _define_unary(function: Any, body: Callable[[Any], Any]) -> None:
    overload(function, strict=False, jit_options={"forceinline": True})(lambda x: body if x == LANES else None)


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, name)(a, b, flags=["contract"])


def _comparison(sign: str) -> Callable[..., Any]:
    """True is 1 and false is 0, as in NumPy's arithmetic."""
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(sign, a, b), VECTOR(1.0), VECTOR(0.0))


def _choice(sign: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(sign, a, b), a, b)


def _llvm(name: str) -> Callable[..., Any]:
    def emit(builder: Any, a: Any) -> Any:
        kind = ir.FunctionType(VECTOR, [VECTOR])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f64"), [a])

    return emit


for _function, _emit in {
    operator.add: _arithmetic("fadd"),
    operator.sub: _arithmetic("fsub"),
    operator.mul: _arithmetic("fmul"),
    operator.truediv: _arithmetic("fdiv"),
    operator.eq: _comparison("=="),
    operator.gt: _comparison(">"),
    np.maximum: _choice(">"),
    np.minimum: _choice("<"),
}.items():
    _define_binary(_function, _emit)

splat = _unary(lambda builder, a: a)
_root = _unary(_llvm("sqrt"))
_nearest = _unary(_llvm("rint"))
# Adding 2^52 puts a small whole number in the lowest bits; the exponent's bits start at the 52nd.
_two_to = _unary(lambda b, n: b.bitcast(b.shl(b.bitcast(b.fadd(n, VECTOR(2.0**52 + 1023)), BITS), BITS(52)), VECTOR))
_exponent = _unary(
    lambda b, x: b.fsub(
        b.bitcast(b.or_(b.lshr(b.bitcast(x, BITS), BITS(52)), BITS(0x433 << 52)), VECTOR),
        VECTOR(2.0**52 + 1023),
    )
)

_LN2 = math.log(2)
_LN2_HEAD = float(np.float32(_LN2))  # short, so that its multiples are exact
_LN2_TAIL = -1.904654299957768e-09
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(13))
_ATANH_SERIES = tuple(2 / power for power in range(19, 0, -2))


def _exp(x: Any) -> Any:
    """For x up to 0. The floor keeps products of results clear of slow subnormal numbers."""
    x = np.maximum(-300.0, x)
    doublings = _nearest(x * (1 / _LN2))
    rest = x - doublings * _LN2_HEAD - doublings * _LN2_TAIL
    # Four short chains take half as long as one, which counts where each row's step waits for the last.
    square = rest * rest
    fourth, c = square * square, _EXP_SERIES
    low = (c[1] + c[2] * rest) + square * (c[3] + c[4] * rest)
    middle = (c[5] + c[6] * rest) + square * (c[7] + c[8] * rest)
    high = (c[9] + c[10] * rest) + square * (c[11] + c[12] * rest)
    return (1.0 + rest * (low + fourth * (middle + fourth * high))) * _two_to(doublings)


def _log(x: Any) -> Any:
    """For x of at least 1, from log(m) = 2 atanh((m - 1) / (m + 1))."""
    doublings = _exponent(x * 2**0.5)
    rest = x * _two_to(0.0 - doublings)
    ratio = (rest - 1.0) / (rest + 1.0)
    series = splat(0.0)
    for coefficient in _ATANH_SERIES:
        series = series * (ratio * ratio) + coefficient
    return series * ratio + doublings * _LN2


_define_unary(np.sqrt, lambda x: _root(x))
_define_unary(np.exp, _exp)
_define_unary(np.log, _log)


def _place(context: Any, builder: Any, signature: Any, values: Any, kind: Any) -> Any:
    array_type, row_type, column_type = signature.args[:3]
    array = context.make_array(array_type)(context, builder, values[0])
    index = [context.cast(builder, v, t, types.intp) for v, t in zip(values[1:3], (row_type, column_type), strict=True)]
    return builder.bitcast(cgutils.get_item_pointer(context, builder, array_type, array, index), kind.as_pointer())


@intrinsic  # type: ignore[untyped-decorator]
def load(typing: Any, array: Any, row: Any, column: Any) -> Any:
    """array[row, column : column + WIDTH]"""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_place(context, builder, signature, values, VECTOR), align=8)

    return LANES(array, row, column), emit


@intrinsic  # type: ignore[untyped-decorator]
def store(typing: Any, array: Any, row: Any, column: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[3], _place(context, builder, signature, values, VECTOR), align=8)

    return types.void(array, row, column, LANES), emit


def _fold_to_four(builder: Any, vector: Any) -> Any:
    """By adding neighbours."""
    while (length := vector.type.count) > 4:
        evens, odds = (pick(builder, vector, vector, range(first, length, 2)) for first in (0, 1))
        vector = builder.fadd(evens, odds)
    return vector


@intrinsic  # type: ignore[untyped-decorator]
def total(typing: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = values[0]
        while half := vector.type.count // 2:  # halves are quicker to add than neighbours
            vector = builder.fadd(*(pick(builder, vector, vector, range(at, at + half)) for at in (0, half)))
        return builder.extract_element(vector, INT32(0))

    return types.float64(LANES), emit


def _totals_adder(kind: Any) -> Any:
    @intrinsic  # type: ignore[untyped-decorator]
    def operation(typing: Any, array: Any, row: Any, column: Any, four: Any) -> Any:
        """array[row, column : column + 4] += the totals of four lanes"""

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
            a, b, c, d = (builder.bitcast(part, kind) for part in cgutils.unpack_tuple(builder, values[3]))
            halves = [pick(builder, *pair, range(2 * kind.count)) for pair in ((a, b), (c, d))]
            totals = _fold_to_four(builder, pick(builder, halves[0], halves[1], range(4 * kind.count)))
            totals = builder.fpext(totals, ir.VectorType(DOUBLE, 4))
            place = _place(context, builder, signature, values, totals.type)
            builder.store(builder.fadd(builder.load(place, align=8), totals), place, align=8)

        return types.void(array, row, column, four), emit

    return operation


# Lanes can also carry twice as many float32 numbers, which only these three functions understand.
_SINGLES = ir.VectorType(ir.FloatType(), 2 * WIDTH)
add_totals, add_single_totals = _totals_adder(VECTOR), _totals_adder(_SINGLES)


@intrinsic  # type: ignore[untyped-decorator]
def singles(typing: Any, first: Any, second: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(builder.fptrunc(pick(builder, values[0], values[1], range(2 * WIDTH)), _SINGLES), VECTOR)

    return LANES(LANES, LANES), emit


@intrinsic  # type: ignore[untyped-decorator]
def plus_single_product(typing: Any, so_far: Any, first: Any, second: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        so_far, first, second = (builder.bitcast(value, _SINGLES) for value in values)
        return builder.bitcast(
            _arithmetic("fadd")(builder, so_far, _arithmetic("fmul")(builder, first, second)), VECTOR
        )

    return LANES(LANES, LANES, LANES), emit
