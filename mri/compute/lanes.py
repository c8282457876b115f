"""Sixteen floats as one value in Numba kernels, so that sums can stay in the processor's vector registers.

Numba vectorises only innermost loops. `load` and `store` take any C-ordered float32 array and an index into its
flattened form, and check no bounds. Lanes add, subtract, multiply and divide with each other or with a float32, and
have powers.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 16
_intrinsic: Any = intrinsic  # Numba's own annotations count the typing context as an argument
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


_lanes = LanesType()
register_model(LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), _VECTOR.as_pointer())


def _is_flat(array: Any) -> bool:
    return isinstance(array, types.Array) and array.dtype == types.float32 and array.layout == "C"


@_intrinsic
def load(_typing: Any, array: Any, index: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return (_lanes(array, types.intp), build) if _is_flat(array) else None


@_intrinsic
def store(_typing: Any, array: Any, index: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)

    return (types.none(array, types.intp, _lanes), build) if _is_flat(array) else None


@_intrinsic
def repeated(_typing: Any, value: Any) -> Any:
    def build(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), arguments[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

    return _lanes(types.float32), build


@_intrinsic(prefer_literal=True)
def load_rows(_typing: Any, array: Any, index: Any, stride: Any, count: Any) -> Any:
    """A tuple of the lanes at `index`, `index + stride` and so on. `count` is a constant."""
    if not (_is_flat(array) and isinstance(count, types.IntegerLiteral)):
        return None

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        addresses = _addresses(context, builder, signature, arguments, count.literal_value)
        return context.make_tuple(builder, signature.return_type, [builder.load(at, align=4) for at in addresses])

    return types.UniTuple(_lanes, count.literal_value)(array, types.intp, types.intp, count), build


@_intrinsic
def store_rows(_typing: Any, array: Any, index: Any, stride: Any, values: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        for row, at in enumerate(_addresses(context, builder, signature, arguments, len(values))):
            builder.store(builder.extract_value(arguments[3], row), at, align=4)

    fits = _is_flat(array) and values == types.UniTuple(_lanes, len(values))
    return (types.none(array, types.intp, types.intp, values), build) if fits else None


def _addresses(context: Any, builder: Any, signature: Any, arguments: Any, count: int) -> list[Any]:
    array, index, stride = arguments[:3]
    indices = [builder.add(index, builder.mul(stride, stride.type(row))) for row in range(count)]
    return [_address(context, builder, signature, (array, at)) for at in indices]


@_intrinsic
def _power(_typing: Any, base: Any, exponent: Any) -> Any:
    """For a constant exponent of 0.5, LLVM makes it a square root."""

    def build(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * 2)
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.pow.v{LANES}f32")
        return builder.call(function, arguments, fastmath=["fast"])

    return _lanes(_lanes, _lanes), build


def _instruction(name: str) -> Any:
    @_intrinsic
    def apply(_typing: Any, left: Any, right: Any) -> Any:
        return _lanes(_lanes, _lanes), lambda _c, builder, _s, both: getattr(builder, name)(*both, flags=["contract"])

    return apply


def _define(operation: Callable[..., Any], apply: Any) -> None:
    @overload(operation, jit_options={"forceinline": True})
    def choose(left, right):  # type: ignore[no-untyped-def]  # Numba wants it to look like the lambdas
        if right == _lanes and left == _lanes:
            return lambda left, right: apply(left, right)
        if right == _lanes and left == types.float32:
            return lambda left, right: apply(repeated(left), right)
        if right == types.float32 and left == _lanes:
            return lambda left, right: apply(left, repeated(right))
        return None


for _operation, _name in (
    (operator.add, "fadd"),
    (operator.sub, "fsub"),
    (operator.mul, "fmul"),
    (operator.truediv, "fdiv"),
):
    _define(_operation, _instruction(_name))
_define(operator.pow, _power)
