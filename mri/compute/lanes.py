"""Sixteen floats as one value in Numba kernels, so that sums can stay in the processor's vector registers.

Numba vectorises only innermost loops. `load` and `store` take any C-ordered float32 array and an index into its
flattened form, and check no bounds. Lanes add and subtract, and multiply with each other or with a float32.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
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


def _define(operation: Callable[..., Any], instruction: str) -> None:
    @_intrinsic
    def apply(_typing: Any, left: Any, right: Any) -> Any:
        return _lanes(_lanes, _lanes), lambda _c, builder, _s, both: getattr(builder, instruction)(
            *both, flags=["contract"]
        )

    @overload(operation)
    def choose(left, right):  # type: ignore[no-untyped-def]  # Numba wants it to look like the lambdas
        if right == _lanes and left == _lanes:
            return lambda left, right: apply(left, right)
        if right == _lanes and left == types.float32:
            return lambda left, right: apply(repeated(left), right)
        return None


for _operation, _instruction in (operator.add, "fadd"), (operator.sub, "fsub"), (operator.mul, "fmul"):
    _define(_operation, _instruction)
