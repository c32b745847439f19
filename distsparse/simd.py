"""Four float64 lanes for kernels that the compiler cannot vectorise well by itself."""

import operator
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, overload, register_model

from distsparse.jit import inline

_VECTOR = ir.VectorType(ir.DoubleType(), 4)


class _LanesType(types.Type):
    pass


_LANES = _LanesType("lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    first = builder.gep(context.make_array(kind)(context, builder, array).data, [index])
    return builder.bitcast(first, ir.VectorType(context.get_value_type(kind.dtype), 4).as_pointer())


def _is_plain(array: Any) -> bool:
    return isinstance(array.dtype, types.Float) and array.ndim == 1 and array.layout == "C"


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """`array[index : index + 4]`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        stored = ir.VectorType(context.get_value_type(array.dtype), 4)
        lanes = builder.load(_address(context, builder, array, *arguments), align=4, typ=stored)
        return lanes if stored == _VECTOR else builder.fpext(lanes, _VECTOR)

    return (_LANES(array, types.intp), generate) if _is_plain(array) else None


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, array, *arguments[:2]), align=8)

    fits = _is_plain(array) and array.dtype == types.float64
    return (types.void(array, types.intp, _LANES), generate) if fits else None


@intrinsic
def splat(_: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = _VECTOR(ir.Undefined)
        for lane in range(4):
            lanes = builder.insert_element(lanes, arguments[0], cgutils.int32_t(lane))
        return lanes

    return _LANES(types.float64), generate


@intrinsic
def _lane(_: Any, lanes: Any, index: Any) -> Any:
    return types.float64(_LANES, types.intp), lambda _, b, __, args: b.extract_element(*args)


@inline
def total(lanes: Any) -> float:
    return (_lane(lanes, 0) + _lane(lanes, 1)) + (_lane(lanes, 2) + _lane(lanes, 3))


def load_entries(values: Any, index: int) -> Any:
    """Like `load`, where one number may stand for a constant vector. Only for kernels."""
    raise NotImplementedError


@overload(load_entries, strict=False, jit_options={"forceinline": True, "_nrt": False})
def _load_entries(values: Any, index: Any) -> Any:
    if isinstance(values, types.Float):
        return lambda values, index: splat(values)
    return lambda values, index: load(values, index)


def _define(operation: Any, instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments, flags=["contract"])

        return _LANES(_LANES, _LANES), generate

    @overload(operation, strict=False, jit_options={"forceinline": True, "_nrt": False})
    def _(left: Any, right: Any) -> Any:
        return (lambda left, right: apply(left, right)) if left == right == _LANES else None


for _operation, _instruction in (
    (operator.add, "fadd"),
    (operator.sub, "fsub"),
    (operator.mul, "fmul"),
):
    _define(_operation, _instruction)
