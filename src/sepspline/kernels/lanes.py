"""A short vector type for Numba, because LLVM does not vectorise the loop over terms well.

The vectors are generic: LLVM splits them into whatever registers the CPU has. Arrays are
addressed by flat index, with no checks. Scalars mix with vectors in arithmetic.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

_CONTRACT = ("contract",)
_INDEX = ir.IntType(32)


class Lanes(types.Type):
    """`count` floats that are computed on together."""

    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(name=f"Lanes({dtype}, {count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _operation(build: Callable[..., Any]) -> Callable[..., Any]:
    return intrinsic(build)


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [index])


def _shuffle(builder: Any, vector: Any, picks: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(_INDEX, len(picks)), picks)
    return builder.shuffle_vector(vector, vector, mask)


def _spread(context: Any, builder: Any, value: Any, source: Any, lanes: Lanes) -> Any:
    if isinstance(source, Lanes):
        return value
    scalar = context.cast(builder, value, source, lanes.dtype)
    empty = ir.Constant(context.get_value_type(lanes), ir.Undefined)
    return _shuffle(builder, builder.insert_element(empty, scalar, _INDEX(0)), [0] * lanes.count)


@_operation
def zeros(_: Any, array: Any, size: Any) -> Any:
    """Zeros of the array's precision, as many as the tuple `size` is long."""
    lanes = Lanes(array.dtype, len(size))
    return lanes(array, size), lambda context, *_: ir.Constant(context.get_value_type(lanes), None)


@_operation
def fill(_: Any, like: Any, value: Any) -> Any:
    """A vector of the type of `like` with `value` in every lane."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return _spread(context, builder, arguments[1], value, like)

    return like(like, value), generate


@_operation
def load(_: Any, like: Any, array: Any, index: Any) -> Any:
    """A vector of the type of `like`, from `array.flat[index:]`."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        address = _address(context, builder, array, *arguments[1:])
        pointer = builder.bitcast(address, arguments[0].type.as_pointer())
        return builder.load(pointer, align=like.dtype.bitwidth // 8)

    return (like(like, array, types.intp), generate) if like.dtype == array.dtype else None


@_operation
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector to `array.flat[index:]`."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        address = _address(context, builder, array, *arguments[:2])
        pointer = builder.bitcast(address, arguments[2].type.as_pointer())
        builder.store(arguments[2], pointer, align=vector.dtype.bitwidth // 8)

    signature = types.void(array, types.intp, vector)
    return (signature, generate) if vector.dtype == array.dtype else None


@_operation
def item(_: Any, array: Any, index: Any) -> Any:
    """`array.flat[index]`, without the test for a negative index."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, *arguments))

    return array.dtype(array, types.intp), generate


@_operation
def put(_: Any, array: Any, index: Any, value: Any) -> Any:
    """`array.flat[index] = value`, without the test for a negative index."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, array, *arguments[:2]))

    return types.void(array, types.intp, array.dtype), generate


@_operation
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Ask for `array.flat[index]` to be brought into the cache."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        address = builder.bitcast(_address(context, builder, array, *arguments), cgutils.voidptr_t)
        signature = ir.FunctionType(ir.VoidType(), [address.type, _INDEX, _INDEX, _INDEX])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        builder.call(function, [address, _INDEX(0), _INDEX(3), _INDEX(1)])

    return types.void(array, types.intp), generate


@_operation
def total(_: Any, vector: Any) -> Any:
    """The sum of a power-of-two number of lanes."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        value, half = arguments[0], vector.count // 2
        while half:
            low = _shuffle(builder, value, list(range(half)))
            value = builder.fadd(low, _shuffle(builder, value, list(range(half, 2 * half))))
            half //= 2
        return builder.extract_element(value, _INDEX(0))

    return vector.dtype(vector), generate


@_operation
def sqrt(_: Any, vector: Any) -> Any:
    """The square root of each lane."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        name = f"llvm.sqrt.v{vector.count}f{vector.dtype.bitwidth}"
        signature = ir.FunctionType(arguments[0].type, [arguments[0].type])
        function = cgutils.get_or_insert_function(builder.module, signature, name)
        return builder.call(function, arguments)

    return vector(vector), generate


@_operation
def count_reached(_: Any, vector: Any, value: Any) -> Any:
    """How many lanes, from the first on, are at most `value`. It takes no branch."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        bound = _spread(context, builder, arguments[1], value, vector)
        beyond = builder.fcmp_ordered(">", arguments[0], bound)
        count = builder.cttz(builder.bitcast(beyond, ir.IntType(vector.count)), cgutils.false_bit)
        return builder.zext(count, context.get_value_type(types.intp))

    return types.intp(vector, value), generate


def _lanewise(combine: Callable[[Any, Any, Any], Any]) -> Callable[..., Any]:
    @_operation
    def apply(_: Any, left: Any, right: Any) -> Any:
        lanes = left if isinstance(left, Lanes) else right

        def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            first = _spread(context, builder, arguments[0], left, lanes)
            return combine(builder, first, _spread(context, builder, arguments[1], right, lanes))

        return lanes(left, right), generate

    return apply


def _define_operator(symbol: Any, instruction: str) -> None:
    apply = _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=_CONTRACT))

    @overload(symbol, jit_options={"forceinline": True})
    def select(left, right):  # type: ignore[no-untyped-def]  # Numba compares the two signatures
        if isinstance(left, Lanes) or isinstance(right, Lanes):
            return lambda left, right: apply(left, right)
        return None


minimum = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
maximum = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
