"""Numba types for several numbers that are computed on together.

Numba vectorises a loop only through memory, one store per operation. Lanes live in vector
registers, so a running product or sum costs no stores at all. LLVM lowers them to whatever the
processor has. An array's type sets the number of lanes: 32 for float64, 16 for float32, and
as many float64 as the record types `BLOCK` and `PAIR` hold. `+`, `-`, `*` and `/` work lane by
lane. On any other 1-D array, `load`, `store` and `like` work on plain numbers.
"""

from __future__ import annotations

import operator
from itertools import product
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, overload, register_model

from mlrpoly.base.arrays import FLOAT32_WIDTH

WIDTH = 32

_REGISTER = 8 if "+avx512f" in get_host_cpu_features() else 4  # the float64 that one holds

BLOCK_ROWS = 4 * _REGISTER
"""The rows that a circuit takes at a time, which fill four vector registers of AVX-512 or AVX2.

Fewer would leave the processor waiting for each sum, and more would crowd the circuit's many values
out of the cache. This was tuned with benchmarks/circuits.py.
"""

BLOCK = np.dtype([("rows", np.float64, BLOCK_ROWS)])
PAIR = np.dtype([("rows", np.float64, 2)])

_INDEX = ir.IntType(32)
_INTEGERS = ir.VectorType(_INDEX, BLOCK_ROWS)


class _Lanes(types.Type):
    def __init__(self, number: Any, count: int | None = None) -> None:
        is_double = number == types.float64
        self.number = number
        self.count = count or (WIDTH if is_double else FLOAT32_WIDTH)
        super().__init__(name=f"mlrpoly.Lanes({number}, {self.count})")

    @property
    def vector(self) -> Any:
        return ir.VectorType(
            ir.DoubleType() if self.number == types.float64 else ir.FloatType(), self.count
        )


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, front_type: Any) -> None:
        super().__init__(manager, front_type, front_type.vector)


def _item(array: Any) -> Any:
    """Return the type of what `load` takes from this array."""
    assert array.layout == "C"
    if isinstance(array.dtype, types.Record):
        return _Lanes(types.float64, array.dtype.size // 8)
    return array.dtype if array.ndim == 1 else _Lanes(array.dtype)


def _address(context: Any, builder: Any, array_type: Any, array: Any, place: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    item = context.get_value_type(_item(array_type))
    return builder.gep(builder.bitcast(data, item.as_pointer()), [place])


def _shuffle(builder: Any, vector: Any, places: range | list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(_INDEX, len(places)), list(places))
    return builder.shuffle_vector(vector, vector, mask)


def _broadcast(builder: Any, value: Any, vector: Any) -> Any:
    first = builder.insert_element(ir.Constant(vector, ir.Undefined), value, _INDEX(0))
    return _shuffle(builder, first, [0] * vector.count)


@intrinsic
def load(_: Any, array: Any, place: Any) -> Any:
    """Read the item at `place` from a C-ordered array, counting in whole sets of lanes.

    For a float64 array of shape (rows, WIDTH), that is the row `place`. For a 1-D array it is one
    number.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature.args[0], *values), align=4)

    return _item(array)(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, place: Any, lanes: Any) -> Any:
    """Overwrite what `load` would read."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, signature.args[0], *values[:2])
        builder.store(values[2], address, align=4)
        return context.get_dummy_value()

    return types.none(array, types.intp, _item(array)), emit


@intrinsic
def spread(_: Any, value: Any) -> Any:
    """Return lanes that all hold this float."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _broadcast(builder, values[0], signature.return_type.vector)

    return _Lanes(value)(value), emit


@intrinsic
def like(_: Any, array: Any, value: Any) -> Any:
    """Return a number in the type that `load` takes from this array."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if not isinstance(signature.return_type, _Lanes):
            return values[1]
        return _broadcast(builder, values[1], signature.return_type.vector)

    return _item(array)(array, getattr(_item(array), "number", array.dtype)), emit


@intrinsic
def paired(_: Any, first: Any, second: Any) -> Any:
    """Return two floats as the lanes of a `PAIR`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = _broadcast(builder, values[0], signature.return_type.vector)
        return builder.insert_element(lanes, values[1], _INDEX(1))

    return _Lanes(types.float64, 2)(types.float64, types.float64), emit


@intrinsic
def dot_products(_: Any, left: Any, rows: Any, right: Any, columns: Any, count: Any) -> Any:
    """Return a small block of a matrix product, as a flat tuple that lists it row by row.

    `left` and `right` are float64 of shape (tiles, vectors, WIDTH), so that a vector is cut into a
    piece for each tile. `rows` and `columns` are tuples that name some vectors of each. The dot
    product of every such pair is taken over the first `count` tiles. All the running sums stay in
    registers, so each number that is loaded serves several multiplications.
    """
    part = _Lanes(types.float64, _REGISTER).vector

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def parts(argument: int, tile: Any, step: Any) -> list[Any]:
            """Load one register's worth of each vector that the next argument names."""
            array = context.make_array(signature.args[argument])(context, builder, values[argument])
            first = builder.mul(tile, builder.extract_value(array.shape, 1))
            found = []
            for vector in cgutils.unpack_tuple(builder, values[argument + 1]):
                place = builder.add(first, vector)
                piece = _address(
                    context, builder, signature.args[argument], values[argument], place
                )
                address = builder.gep(builder.bitcast(piece, part.as_pointer()), [step])
                found.append(builder.load(address, align=8))
            return found

        zeros = ir.Constant(part, None)
        sums = [cgutils.alloca_once_value(builder, zeros) for _ in range(len(rows) * len(columns))]
        steps = context.get_constant(types.intp, WIDTH // _REGISTER)
        with (
            cgutils.for_range(builder, values[4]) as tile,
            cgutils.for_range(builder, steps) as step,
        ):
            pairs = product(parts(0, tile.index, step.index), parts(2, tile.index, step.index))
            for running, pair in zip(sums, pairs, strict=True):
                term = builder.fmul(*pair, flags=("contract",))
                builder.store(
                    builder.fadd(builder.load(running), term, flags=("contract",)), running
                )
        totals = [_reduce(builder, builder.load(running), ir.IRBuilder.fadd) for running in sums]
        return context.make_tuple(builder, signature.return_type, totals)

    block = types.UniTuple(types.float64, len(rows) * len(columns))
    return block(left, rows, right, columns, types.intp), emit


def _codes(context: Any, builder: Any, array_type: Any, array: Any, place: Any) -> Any:
    """Return `BLOCK_ROWS` integers of any width from a C-ordered array, as int32."""
    data = context.make_array(array_type)(context, builder, array).data
    vector = ir.VectorType(context.get_value_type(array_type.dtype), BLOCK_ROWS)
    codes = builder.load(builder.bitcast(builder.gep(data, [place]), vector.as_pointer()), align=1)
    return builder.sext(codes, _INTEGERS)


@intrinsic
def as_floats(_: Any, array: Any, place: Any) -> Any:
    """Return as lanes of float64 the `BLOCK_ROWS` integers that start at the item `place`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        codes = _codes(context, builder, signature.args[0], *values)
        return builder.sitofp(codes, signature.return_type.vector)

    return _Lanes(types.float64, BLOCK_ROWS)(array, types.intp), emit


@intrinsic
def add_scaled(_: Any, sums: Any, array: Any, place: Any, factor: Any) -> Any:
    """Add `factor` times the integers that `as_floats` would read to `BLOCK_ROWS` int32 sums."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, values[0]).data
        address = builder.bitcast(data, _INTEGERS.as_pointer())
        codes = _codes(context, builder, signature.args[1], *values[1:3])
        scaled = builder.mul(codes, _broadcast(builder, values[3], _INTEGERS))
        builder.store(builder.add(builder.load(address, align=4), scaled), address, align=4)
        return context.get_dummy_value()

    return types.none(sums, array, types.intp, types.int32), emit


@intrinsic
def transpose(_: Any, out: Any, place: Any, table: Any, starts: Any) -> Any:
    """Copy a square of four by four float64, turned so that the table's rows become lanes.

    `starts` is a tuple of four places in `table`, at each of which four numbers are read. The n-th
    numbers go to `out`, at `place` plus n times `BLOCK_ROWS`. All places count single items.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def address(argument: int, at: Any) -> Any:
            data = context.make_array(signature.args[argument])(
                context, builder, values[argument]
            ).data
            data = builder.bitcast(data, ir.DoubleType().as_pointer())
            return builder.bitcast(
                builder.gep(data, [at]), ir.VectorType(ir.DoubleType(), 4).as_pointer()
            )

        def mixed(first: Any, second: Any, places: list[int]) -> Any:
            return builder.shuffle_vector(
                first, second, ir.Constant(ir.VectorType(_INDEX, 4), places)
            )

        a, b, c, d = (
            builder.load(address(2, builder.extract_value(values[3], n)), align=8) for n in range(4)
        )
        for n in range(4):
            half = [0, 1, 4, 5] if n < 2 else [2, 3, 6, 7]
            turned = mixed(
                mixed(a, c, half), mixed(b, d, half), [0, 4, 2, 6] if n % 2 == 0 else [1, 5, 3, 7]
            )
            at = builder.add(values[1], context.get_constant(types.intp, n * BLOCK_ROWS))
            builder.store(turned, address(0, at), align=8)
        return context.get_dummy_value()

    return types.none(out, types.intp, table, types.UniTuple(types.intp, 4)), emit


def _larger(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


def _reduce(builder: Any, vector: Any, combine: Any) -> Any:
    """Reduce a vector to one number, by combining its halves repeatedly."""
    while (width := vector.type.count) > 1:
        halves = range(width // 2), range(width // 2, width)
        vector = combine(builder, *(_shuffle(builder, vector, half) for half in halves))
    return builder.extract_element(vector, _INDEX(0))


def _reduction(combine: Any) -> Any:
    """Return an intrinsic that reduces lanes to one number."""

    @intrinsic
    def reduce(_: Any, lanes: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return _reduce(builder, values[0], combine)

        return lanes.number(lanes), emit

    return reduce


total = _reduction(ir.IRBuilder.fadd)
"""The sum of the lanes."""

highest = _reduction(_larger)
"""The largest of the lanes."""


@intrinsic
def maximum(_: Any, left: Any, right: Any) -> Any:
    """Return the larger of the two values in each lane."""
    return left(left, left), lambda context, builder, signature, values: _larger(builder, *values)


def _define(python_operator: Any, instruction: str) -> None:
    """Make a Python operator work on two sets of lanes, as this LLVM instruction."""

    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            # "contract" lets a multiplication and an addition fuse; nothing is reordered.
            return getattr(builder, instruction)(*values, flags=("contract",))

        return left(left, left), emit

    # Numba compares the two signatures, annotations included, so neither has any.
    overload(python_operator)(
        lambda left, right: (
            (lambda left, right: apply(left, right))
            if isinstance(left, _Lanes) and left == right
            else None
        )
    )


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
