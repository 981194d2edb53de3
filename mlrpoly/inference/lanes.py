"""A Numba type for 32 float64 values that are computed on together.

Numba vectorises a loop only through memory, one store per operation. A `Lanes` value lives in
vector registers (eight of them with AVX2), so a running product or sum costs no stores at all.
LLVM lowers it to whatever the processor has. `+`, `-`, `*` and `/` work lane by lane.
"""

from __future__ import annotations

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

WIDTH = 32

_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_INDEX = ir.IntType(32)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="mlrpoly.Lanes")


_LANES = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, front_type: Any) -> None:
        super().__init__(manager, front_type, _VECTOR)


def _address(context: Any, builder: Any, array_type: Any, array: Any, row: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    start = builder.gep(data, [builder.mul(row, row.type(WIDTH))])
    return builder.bitcast(start, _VECTOR.as_pointer())


def _is_rows(array: Any) -> bool:
    return isinstance(array, types.Array) and array.dtype == types.float64 and array.layout == "C"


def _shuffle(builder: Any, vector: Any, places: range | list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(_INDEX, len(places)), list(places))
    return builder.shuffle_vector(vector, vector, mask)


@intrinsic
def load(_: Any, array: Any, row: Any) -> Any:
    """A row of a C-ordered array of shape (rows, WIDTH)."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature.args[0], *values), align=8)

    return (_LANES(array, types.intp), emit) if _is_rows(array) else None


@intrinsic
def store(_: Any, array: Any, row: Any, lanes: Any) -> Any:
    """Overwrite a row of a C-ordered array of shape (rows, WIDTH)."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(
            values[2], _address(context, builder, signature.args[0], *values[:2]), align=8
        )
        return context.get_dummy_value()

    return (types.none(array, types.intp, _LANES), emit) if _is_rows(array) else None


@intrinsic
def spread(_: Any, value: Any) -> Any:
    """One number in every lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.insert_element(ir.Constant(_VECTOR, ir.Undefined), values[0], _INDEX(0))
        return _shuffle(builder, first, [0] * WIDTH)

    return _LANES(types.float64), emit


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    """The sum of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector, width = values[0], WIDTH
        while width > 1:
            low, high = range(width // 2), range(width // 2, width)
            vector = builder.fadd(_shuffle(builder, vector, low), _shuffle(builder, vector, high))
            width //= 2
        return builder.extract_element(vector, _INDEX(0))

    return types.float64(_LANES), emit


def _define(python_operator: Any, instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            # "contract" lets a multiplication and an addition fuse; nothing is reordered.
            return getattr(builder, instruction)(*values, flags=("contract",))

        return _LANES(_LANES, _LANES), emit

    # Numba compares the two signatures, annotations included, so neither has any.
    overload(python_operator)(
        lambda left, right: (
            (lambda left, right: apply(left, right)) if left == right == _LANES else None
        )
    )


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
