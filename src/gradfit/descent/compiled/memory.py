"""Reading columns by address, so that one compiled kernel serves every layout and dtype with no copy."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from gradfit.descent.compiled.lanes import DOUBLE, INT32, INT64, LANES, VECTOR, WIDTH, pick

LINE = 64  # bytes in a cache line
# A column's kind is its dtype's place here, plus SIDE_BY_SIDE if its values lie side by side.
DTYPES = tuple(map(np.dtype, ("f8", "f4", "i8", "i4", "i2", "i1", "u8", "u4", "u2", "u1", "?")))
SIDE_BY_SIDE = len(DTYPES)
_FOUR = types.UniTuple(LANES, 4)


def _element(dtype: np.dtype[Any]) -> Any:
    if dtype.kind == "f":
        return ir.DoubleType() if dtype.itemsize == 8 else ir.FloatType()
    return ir.IntType(8 * dtype.itemsize)


def _read(builder: Any, addresses: list[Any], kind: Any, in_order: bool) -> Any:
    """A switch on the kind, which costs nothing once the processor has learnt it."""
    done = builder.append_basic_block()
    switch, results = builder.switch(kind, done), [(VECTOR(0.0), builder.block)]
    for case, dtype in enumerate(DTYPES * 2):
        builder.position_at_end(builder.append_basic_block())
        switch.add_case(case, builder.block)
        element = _element(dtype)
        values = ir.VectorType(element, WIDTH)(None)
        if in_order and case >= SIDE_BY_SIDE:
            values = builder.load(builder.inttoptr(addresses[0], values.type.as_pointer()), align=1)
        else:
            for lane, address in enumerate(addresses):
                value = builder.load(builder.inttoptr(address, element.as_pointer()), align=1)
                values = builder.insert_element(values, value, INT32(lane))
        if values.type != VECTOR:
            widen = {"f": builder.fpext, "i": builder.sitofp}.get(dtype.kind, builder.uitofp)
            values = widen(values, VECTOR)
        results.append((values, builder.block))
        builder.branch(done)
    builder.position_at_end(done)
    result = builder.phi(VECTOR)
    for values, block in results:
        result.add_incoming(values, block)
    return result


def _read_four(context: Any, builder: Any, addresses: list[Any]) -> Any:
    parts = [builder.load(builder.inttoptr(a, ir.VectorType(DOUBLE, 4).as_pointer()), align=1) for a in addresses]
    while len(parts) > 1:
        parts = [pick(builder, a, b, range(2 * a.type.count)) for a, b in zip(parts[::2], parts[1::2], strict=True)]
    columns = [pick(builder, parts[0], parts[0], range(column, 4 * WIDTH, 4)) for column in range(4)]
    return context.make_tuple(builder, _FOUR, columns)


def _in_order(builder: Any, address: Any, stride: Any) -> list[Any]:
    return [builder.add(address, builder.mul(stride, INT64(lane))) for lane in range(WIDTH)]


def _listed(builder: Any, address: Any, stride: Any, row_numbers: Any) -> list[Any]:
    places = _in_order(builder, row_numbers, INT64(8))
    numbers = [builder.load(builder.inttoptr(place, INT64.as_pointer())) for place in places]
    return [builder.add(address, builder.mul(stride, number)) for number in numbers]


@intrinsic  # type: ignore[untyped-decorator]
def read(typing: Any, address: Any, stride: Any, kind: Any) -> Any:
    """WIDTH rows of a column, from this address on."""
    return LANES(*[types.int64] * 3), lambda _, b, __, given: _read(b, _in_order(b, *given[:2]), given[2], True)


@intrinsic  # type: ignore[untyped-decorator]
def read_rows(typing: Any, address: Any, stride: Any, row_numbers: Any, kind: Any) -> Any:
    """The rows of a column whose WIDTH numbers are stored, as int64, at the address `row_numbers`."""
    return LANES(*[types.int64] * 4), lambda _, b, __, given: _read(b, _listed(b, *given[:3]), given[3], False)


@intrinsic  # type: ignore[untyped-decorator]
def read_four(typing: Any, address: Any, stride: Any) -> Any:
    """`read` for four float64 columns that lie side by side, in a quarter of the loads."""
    return _FOUR(*[types.int64] * 2), lambda context, b, _, given: _read_four(context, b, _in_order(b, *given))


@intrinsic  # type: ignore[untyped-decorator]
def read_four_rows(typing: Any, address: Any, stride: Any, row_numbers: Any) -> Any:
    """`read_rows` for four such columns."""
    return _FOUR(*[types.int64] * 3), lambda context, b, _, given: _read_four(context, b, _listed(b, *given))


def _whole_rows_reader(count: int) -> Any:
    @intrinsic  # type: ignore[untyped-decorator]
    def operation(typing: Any, address: Any) -> Any:
        """`read_four` for rows of fewer float64 values, with no gap between one row and the next."""

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            rows = builder.load(builder.inttoptr(values[0], ir.VectorType(DOUBLE, count * WIDTH).as_pointer()), align=1)
            columns = [pick(builder, rows, rows, range(column, count * WIDTH, count)) for column in range(count)]
            return context.make_tuple(builder, _FOUR, columns + [VECTOR(0.0)] * (4 - count))

        return _FOUR(types.int64), emit

    return operation


read_pairs, read_triples = _whole_rows_reader(2), _whole_rows_reader(3)


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(typing: Any, address: Any) -> Any:
    """Ask for a cache line ahead of its use. Any address is safe."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = ir.IntType(8).as_pointer()
        kind = ir.FunctionType(ir.VoidType(), [pointer, INT32, INT32, INT32])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        builder.call(function, [builder.inttoptr(values[0], pointer), INT32(0), INT32(2), INT32(1)])

    return types.void(types.int64), emit
