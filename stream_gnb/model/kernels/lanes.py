"""Loops that take four features at a time.

    for f in lanes(width):
        x = row[f]  # Four values.
        out[c, f] = where(x == x, x * weight, 0.0)

LLVM can vectorise a plain loop too, but it first checks at run time whether the arrays overlap. On a narrow
row the checks cost more than the loop, and on the planes of one array they fail.

An index from `lanes` reads or writes four neighbours, so an array's last axis is a multiple of four. Lanes
mix with numbers in arithmetic and comparisons. `where`, `sqrt` and `split` also take single numbers, so a
formula is written once for both.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, imputils, types
from numba.core.typing import templates
from numba.extending import lower_builtin, lower_cast, models, register_model

from stream_gnb.model.layout import LANES

Number = Any  # A float, or four of them.

_DOUBLE, _INTEGER = ir.DoubleType(), ir.IntType(64)


class _Type(types.Type):
    def __init__(self, name: str, machine_type: Any) -> None:
        super().__init__(name)
        self.machine_type = machine_type

    def unify(self, _: Any, other: Any) -> Any:
        return self if self is _VALUES and isinstance(other, types.Number) else None


class _Loop(types.SimpleIteratorType):
    pass


_VALUES = _Type("lanes", ir.VectorType(_DOUBLE, LANES))
_MASK = _Type("lane_mask", ir.VectorType(ir.IntType(1), LANES))
_INDEX = _Type("lane_index", _INTEGER)
_LOOP = _Loop("lane_loop", _INDEX)
register_model(_Type)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.machine_type))
register_model(_Loop)(
    lambda manager, kind: models.StructModel(
        manager, kind, [("next", types.EphemeralPointer(types.int64)), ("stop", types.int64)]
    )
)


def lanes(width: int) -> Any:
    """Indices that cover `range(width)`, and up to three more."""


def where(condition: Any, yes: Number, no: Number) -> Number:
    """Both sides are worked out."""


def sqrt(value: Number) -> Number: ...


def split(value: Number) -> Any:
    """A positive, normal number as a mantissa within a factor of root 2 from 1, and a power of two."""


def total(values: Number) -> Any:
    """The sum of the lanes."""


def product_of(values: Number) -> Any: ...


def _define(function: Any, typed: Callable[..., Any], generate: Callable[..., Any]) -> None:
    """Teach numba a call. `typed` gives the result's type and the arguments', or None to pass it on."""

    class Template(templates.AbstractTemplate):
        def generic(self, arguments: Any, _: Any) -> Any:
            found = typed(*map(types.unliteral, arguments))
            return found and templates.signature(*found)

        def get_impl_key(self, _: Any) -> Any:
            return generate

    templates.infer_global(function)(Template)
    lower_builtin(generate, types.VarArg(types.Any))(generate)


def _kind(*arguments: Any) -> Any:
    return _VALUES if _VALUES in arguments or _MASK in arguments else types.float64


def _spread(builder: Any, value: Any) -> Any:
    vector = ir.VectorType(value.type, LANES)
    first = builder.insert_element(vector(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)([0] * LANES))


@lower_cast(types.Number, _VALUES)
@lower_cast(types.Boolean, _MASK)
def _cast(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    return _spread(builder, value if target is _MASK else context.cast(builder, value, source, types.float64))


def _binary(functions: list[Any], result: Any, operand: Any, instruction: str, *condition: str) -> None:
    for function in functions:
        _define(
            function,
            lambda *sides: (result, operand, operand) if operand in sides else None,
            lambda _, builder, __, sides: getattr(builder, instruction)(*condition, *sides),
        )


_binary([operator.add, operator.iadd], _VALUES, _VALUES, "fadd")
_binary([operator.sub, operator.isub], _VALUES, _VALUES, "fsub")
_binary([operator.mul], _VALUES, _VALUES, "fmul")
_binary([operator.truediv], _VALUES, _VALUES, "fdiv")
_binary([operator.eq], _MASK, _VALUES, "fcmp_ordered", "==")
_binary([operator.lt], _MASK, _VALUES, "fcmp_ordered", "<")
_binary([operator.gt], _MASK, _VALUES, "fcmp_ordered", ">")
_binary([operator.ge], _MASK, _VALUES, "fcmp_ordered", ">=")
_binary([operator.and_], _MASK, _MASK, "and_")
_binary([operator.or_], _MASK, _MASK, "or_")


def _where_types(*arguments: Any) -> Any:
    kind = _kind(*arguments)
    return kind, _MASK if kind is _VALUES else types.boolean, kind, kind


def _sqrt(_: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind = arguments[0].type
    name = f"llvm.sqrt.v{LANES}f64" if signature.return_type is _VALUES else "llvm.sqrt.f64"
    return builder.call(
        cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind]), name), arguments
    )


def _split(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    real = arguments[0].type
    whole = _INTEGER if real == _DOUBLE else ir.VectorType(_INTEGER, LANES)
    one, root_half, two_to_52 = (int(np.float64(x).view(np.int64)) for x in (1.0, math.sqrt(0.5), 2.0**52))
    bits = builder.add(builder.bitcast(arguments[0], whole), whole(one - root_half))
    mantissa = builder.bitcast(builder.add(builder.and_(bits, whole(2**52 - 1)), whole(root_half)), real)
    # AVX2 cannot convert integers to floats, so the exponent's bits are put inside one.
    exponent = builder.bitcast(builder.or_(builder.lshr(bits, whole(52)), whole(two_to_52)), real)
    power = builder.fsub(exponent, real(2.0**52 + 1023.0))
    return context.make_tuple(builder, signature.return_type, [mantissa, power])


def _across(function: Any, instruction: str) -> None:
    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        a, b, c, d = (builder.extract_element(arguments[0], ir.IntType(32)(lane)) for lane in range(LANES))
        join = getattr(builder, instruction)
        return join(join(a, c), join(b, d))

    _define(function, lambda _: (types.float64, _VALUES), generate)


_define(where, _where_types, lambda _, builder, __, arguments: builder.select(*arguments))
_define(sqrt, lambda value: (_kind(value),) * 2, _sqrt)
_define(split, lambda value: (types.UniTuple(_kind(value), 2), _kind(value)), _split)
_across(total, "fadd")
_across(product_of, "fmul")


def _start_loop(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
    loop = context.make_helper(builder, _LOOP)
    loop.next, loop.stop = cgutils.alloca_once_value(builder, _INTEGER(0)), arguments[0]
    return loop._getvalue()


@lower_builtin("iternext", _Loop)
@imputils.iternext_impl(imputils.RefType.UNTRACKED)
def _next_index(context: Any, builder: Any, _: Any, arguments: Any, result: Any) -> None:
    loop = context.make_helper(builder, _LOOP, arguments[0])
    index = builder.load(loop.next)
    builder.store(builder.add(index, _INTEGER(LANES), flags=["nsw"]), loop.next)
    result.set_valid(builder.icmp_signed("<", index, loop.stop))
    result.yield_(index)


def _has_lanes(index: Any) -> bool:
    return index is _INDEX or (isinstance(index, types.Tuple) and index.types[-1:] == (_INDEX,))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Indices here are never negative."""
    kind, index = signature.args[:2]
    assert kind.layout == "C" and kind.dtype == types.float64
    *leading, first = [arguments[1]] if index is _INDEX else cgutils.unpack_tuple(builder, arguments[1])
    array = context.make_array(kind)(context, builder, arguments[0])
    if context.enable_boundscheck:
        last = builder.add(first, _INTEGER(LANES - 1))
        cgutils.get_item_pointer(context, builder, kind, array, [*leading, last], boundscheck=True)
    pointer = cgutils.get_item_pointer(context, builder, kind, array, [*leading, first])
    return builder.bitcast(pointer, _VALUES.machine_type.as_pointer())


def _store(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)
    return context.get_dummy_value()


_define(lanes, lambda _: (_LOOP, types.int64), _start_loop)
_define(
    operator.getitem,
    lambda array, index: (_VALUES, array, index) if _has_lanes(index) else None,
    lambda context, builder, *call: builder.load(_address(context, builder, *call), align=8),
)
_define(
    operator.setitem,
    lambda array, index, _: (types.none, array, index, _VALUES) if _has_lanes(index) else None,
    _store,
)
