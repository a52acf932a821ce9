"""SIMD arithmetic for kernels, on vectors of 16 float32 lanes.

The codec's loops are short (16 coefficients, 64 samples), so LLVM's auto-vectoriser spends more on
loop set-up than it saves. `Lanes` is an LLVM vector, compiled to AVX-512, AVX2, NEON or scalar
code. It supports + - * / < >, also with scalars, `abs`, `min`, `max` and `[i]`; a comparison gives
1 or 0 in each lane. These names work only in kernels. `smd.dsp.memory` loads and stores lanes.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

LANES = 16
LANE_INDICES = np.arange(LANES, dtype=np.float32)
type Lanes = Any

_INT = ir.IntType(32)
FLOAT_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INT_VECTOR = ir.VectorType(_INT, LANES)
type _Emit = Callable[..., ir.Value]


class _LanesType(types.Type):
    pass


LANES_TYPE = _LanesType("Lanes")
register_model(_LanesType)(
    lambda manager, numba_type: models.PrimitiveModel(manager, numba_type, FLOAT_VECTOR)
)


def _emit_shuffle(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, order: Any) -> ir.Value:
    return builder.shuffle_vector(a, b, _INT_VECTOR([int(lane) for lane in order]))


def _broadcast_operand(
    context: Any, builder: ir.IRBuilder, value: ir.Value, value_type: types.Type
) -> ir.Value:
    if value_type == LANES_TYPE:
        return value
    scalar = context.cast(builder, value, value_type, types.float32)
    first = builder.insert_element(FLOAT_VECTOR(None), scalar, _INT(0))
    return _emit_shuffle(builder, first, first, [0] * LANES)


def _call_intrinsic(builder: ir.IRBuilder, name: str, *operands: ir.Value) -> ir.Value:
    vector_type = operands[0].type
    function_type = ir.FunctionType(vector_type, [vector_type] * len(operands))
    suffix = "f" if vector_type == FLOAT_VECTOR else "i"
    function = cgutils.get_or_insert_function(
        builder.module, function_type, f"llvm.{name}.v{LANES}{suffix}32"
    )
    return builder.call(function, operands)


def _register_operation(
    function: Any, arity: int, emit: _Emit, return_type: types.Type = LANES_TYPE
) -> Any:
    """Register `function` for kernels, on lanes or on lanes mixed with scalars."""
    is_custom = function.__module__ == __name__

    def infer_type(*arg_types: types.Type) -> types.Type | None:
        is_numeric = all(
            arg_type == LANES_TYPE or isinstance(arg_type, types.Number) for arg_type in arg_types
        )
        return return_type if is_numeric and (is_custom or LANES_TYPE in arg_types) else None

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_broadcast_operand(context, builder, *pair) for pair in pairs))

    typers = {
        1: lambda a: infer_type(a),
        2: lambda a, b: infer_type(a, b),
        3: lambda a, b, c: infer_type(a, b, c),
    }
    type_callable(function)(lambda _: typers[arity])
    for is_vector in np.ndindex((2,) * arity):
        if is_custom or any(is_vector):
            lower_builtin(function, *(_LanesType if k else types.Number for k in is_vector))(lower)
    return function


def _lane_operation(
    arity: int, return_type: types.Type = LANES_TYPE
) -> Callable[[_Emit], Callable[..., Any]]:
    """Decorate a function that emits LLVM IR, making it the lane operation of the same name."""
    return lambda emit: _register_operation(emit, arity, emit, return_type)


def _emit_add(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    """Fuse a product operand explicitly, so that rounding never depends on the optimiser."""
    for product, other in ((b, a), (a, b)):
        if getattr(product, "opname", "") == "fmul":
            return _call_intrinsic(builder, "fmuladd", *product.operands, other)
    return builder.fadd(a, b)


def _emit_subtract(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    if getattr(b, "opname", "") == "fmul":
        return _emit_add(builder, a, builder.fmul(builder.fneg(b.operands[0]), b.operands[1]))
    return _emit_add(builder, a, builder.fneg(b))


def _emit_max(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _emit_min(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _make_comparison(relation: str) -> _Emit:
    def emit(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
        return builder.select(
            builder.fcmp_ordered(relation, a, b), FLOAT_VECTOR(1.0), FLOAT_VECTOR(0.0)
        )

    return emit


def _emit_reduction(builder: ir.IRBuilder, a: ir.Value, combine: _Emit) -> ir.Value:
    """Reduce all lanes pairwise with `combine`, leaving the result in every lane."""
    for distance in (8, 4, 2, 1):
        a = combine(builder, a, _emit_shuffle(builder, a, a, np.arange(LANES) ^ distance))
    return a


for _functions, _emit in (
    ((operator.add, operator.iadd), _emit_add),
    ((operator.sub, operator.isub), _emit_subtract),
    ((operator.mul, operator.imul), ir.IRBuilder.fmul),
    ((operator.truediv,), ir.IRBuilder.fdiv),
    ((operator.lt,), _make_comparison("<")),
    ((operator.gt,), _make_comparison(">")),
    ((max,), _emit_max),
    ((min,), _emit_min),
):
    for _function in _functions:
        _register_operation(_function, 2, _emit)
_register_operation(operator.neg, 1, ir.IRBuilder.fneg)
_register_operation(abs, 1, lambda builder, a: _call_intrinsic(builder, "fabs", a))


@_lane_operation(1)
def splat(builder: ir.IRBuilder, a: ir.Value) -> ir.Value:
    """splat(x): x in every lane."""
    return a


@_lane_operation(1)
def sqrt(builder: ir.IRBuilder, a: ir.Value) -> ir.Value:
    return _call_intrinsic(builder, "sqrt", a)


@_lane_operation(1)
def floor(builder: ir.IRBuilder, a: ir.Value) -> ir.Value:
    return _call_intrinsic(builder, "floor", a)


@_lane_operation(3)
def where(builder: ir.IRBuilder, condition: ir.Value, a: ir.Value, b: ir.Value) -> ir.Value:
    """where(condition, a, b), as in NumPy."""
    return builder.select(builder.fcmp_ordered("!=", condition, FLOAT_VECTOR(0.0)), a, b)


@_lane_operation(1, types.float32)
def reduce_sum(builder: ir.IRBuilder, a: ir.Value) -> ir.Value:
    """reduce_sum(a): the sum of the lanes."""
    return builder.extract_element(_emit_reduction(builder, a, ir.IRBuilder.fadd), _INT(0))


@_lane_operation(1, types.int64)
def reduce_argmax(builder: ir.IRBuilder, a: ir.Value) -> ir.Value:
    """reduce_argmax(a): the index of the first lane with the maximum value."""
    is_max = builder.fcmp_unordered("==", a, _emit_reduction(builder, a, _emit_max))
    bits = builder.or_(builder.bitcast(is_max, ir.IntType(LANES)), ir.IntType(LANES)(-(2**15)))
    return builder.zext(builder.cttz(bits, cgutils.true_bit), ir.IntType(64))


@_lane_operation(1, types.int64)
def to_bitmask(builder: ir.IRBuilder, a: ir.Value) -> ir.Value:
    """to_bitmask(a): an integer whose bit n is set if lane n is not 0."""
    is_set = builder.fcmp_ordered("!=", a, FLOAT_VECTOR(0.0))
    return builder.zext(builder.bitcast(is_set, ir.IntType(LANES)), ir.IntType(64))


@_lane_operation(1)
def reverse_lanes(builder: ir.IRBuilder, a: ir.Value) -> ir.Value:
    return _emit_shuffle(builder, a, a, range(LANES)[::-1])


@_lane_operation(2)
def shift_lanes_down(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    """shift_lanes_down(a, b): a[1:], then b[0]."""
    return _emit_shuffle(builder, a, b, range(1, LANES + 1))


@_lane_operation(2)
def shift_lanes_up(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    """shift_lanes_up(a, b): a[-1], then b[:-1]."""
    return _emit_shuffle(builder, a, b, range(LANES - 1, 2 * LANES - 1))


@_lane_operation(2)
def take_even_lanes(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    """take_even_lanes(a, b): a[::2], then b[::2]."""
    return _emit_shuffle(builder, a, b, range(0, 2 * LANES, 2))


@_lane_operation(2)
def take_odd_lanes(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    """take_odd_lanes(a, b): a[1::2], then b[1::2]."""
    return _emit_shuffle(builder, a, b, range(1, 2 * LANES, 2))


@_lane_operation(2)
def interleave_lanes(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    """interleave_lanes(a, b): a[0], b[0], a[1], b[1] ... b[7]."""
    return _emit_shuffle(builder, a, b, [lane // 2 + LANES * (lane % 2) for lane in range(LANES)])


def _emit_sort(builder: ir.IRBuilder, a: ir.Value) -> ir.Value:
    """Sort integer lanes in ascending order, with a bitonic network."""
    lanes = np.arange(LANES)
    for run_length in (2, 4, 8, 16):
        for distance in run_length >> np.arange(1, run_length.bit_length()):
            other = _emit_shuffle(builder, a, a, lanes ^ distance)
            takes_larger = (lanes & distance > 0) ^ (lanes & run_length > 0)
            smaller, larger = (
                _call_intrinsic(builder, name, a, other) for name in ("smin", "smax")
            )
            a = _emit_shuffle(builder, smaller, larger, lanes + LANES * takes_larger)
    return a


@_lane_operation(2)
def select_smallest_half(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    """select_smallest_half(a, b): the 16 smallest of the 32 non-negative values, in any order.

    The lowest five bits of each are replaced by its index, which `get_source_indices` reads.
    """
    sorted_halves = []
    for first_index, values in (0, a), (LANES, b):  # non-negative floats sort like integers
        rounded = builder.and_(builder.bitcast(values, _INT_VECTOR), _INT_VECTOR(-2 * LANES))
        sorted_halves.append(
            _emit_sort(
                builder,
                builder.or_(rounded, _INT_VECTOR([*range(first_index, first_index + LANES)])),
            )
        )
    descending = _emit_shuffle(builder, sorted_halves[1], sorted_halves[1], range(LANES)[::-1])
    return builder.bitcast(
        _call_intrinsic(builder, "smin", sorted_halves[0], descending), FLOAT_VECTOR
    )


@_lane_operation(1)
def get_source_indices(builder: ir.IRBuilder, a: ir.Value) -> ir.Value:
    """get_source_indices(select_smallest_half(a, b)): 0 to 15 for a, and 16 to 31 for b."""
    bits = builder.and_(builder.bitcast(a, _INT_VECTOR), _INT_VECTOR(2 * LANES - 1))
    return builder.sitofp(bits, FLOAT_VECTOR)


def make_permutation(order: Any) -> Callable[[Lanes], Lanes]:
    """Return the operation a -> a[order], for an `order` that is known at import."""
    return _lane_operation(1)(lambda builder, a: _emit_shuffle(builder, a, a, order))


def make_shuffle(order: Any) -> Callable[[Lanes, Lanes], Lanes]:
    """Return the operation (a, b) -> concatenate([a, b])[order], for a constant `order`."""
    return _lane_operation(2)(lambda builder, a, b: _emit_shuffle(builder, a, b, order))


def _emit_polynomial(
    builder: ir.IRBuilder, x: ir.Value, function: Callable[[Any], Any]
) -> ir.Value:
    """Approximate `function` for `x` in [0, 1] to about float32 precision, at Chebyshev nodes."""
    nodes = (1 + np.cos(np.pi * (np.arange(8) + 0.5) / 8)) / 2
    result = FLOAT_VECTOR(0.0)
    for coefficient in np.linalg.solve(np.vander(nodes), function(nodes)).astype(np.float32):
        result = _emit_add(builder, builder.fmul(result, x), FLOAT_VECTOR(float(coefficient)))
    return result


@_lane_operation(1)
def log2(builder: ir.IRBuilder, a: ir.Value) -> ir.Value:
    """log2(a) for positive a; zero gives -127."""
    bits = builder.bitcast(a, _INT_VECTOR)
    exponent = builder.sub(builder.lshr(bits, _INT_VECTOR(23)), _INT_VECTOR(127))
    mantissa = builder.sitofp(builder.and_(bits, _INT_VECTOR(2**23 - 1)), FLOAT_VECTOR)
    fraction = builder.fmul(mantissa, FLOAT_VECTOR(2.0**-23))
    log2_mantissa = _emit_polynomial(builder, fraction, lambda x: np.log2(1 + x))
    return builder.fadd(builder.sitofp(exponent, FLOAT_VECTOR), log2_mantissa)


@_lane_operation(1)
def log2_q4(builder: ir.IRBuilder, a: ir.Value) -> ir.Value:
    """log2_q4(a): about 16 log2(a), as an integer that is identical on every CPU."""
    leading_bits = builder.lshr(builder.bitcast(a, _INT_VECTOR), _INT_VECTOR(19))
    return builder.sitofp(builder.sub(leading_bits, _INT_VECTOR(127 * 16)), FLOAT_VECTOR)


@_lane_operation(1)
def exp2(builder: ir.IRBuilder, a: ir.Value) -> ir.Value:
    """exp2(a), with a clamped to +-126."""
    a = _emit_min(builder, _emit_max(builder, a, FLOAT_VECTOR(-126.0)), FLOAT_VECTOR(126.0))
    integer_part = _call_intrinsic(builder, "floor", a)
    exponent = builder.add(builder.fptosi(integer_part, _INT_VECTOR), _INT_VECTOR(127))
    scale = builder.bitcast(builder.shl(exponent, _INT_VECTOR(23)), FLOAT_VECTOR)
    return builder.fmul(scale, _emit_polynomial(builder, builder.fsub(a, integer_part), np.exp2))


@type_callable(operator.getitem)
def _type_getitem(_: Any) -> Any:
    return lambda a, lane: types.float32 if a == LANES_TYPE else None


@lower_builtin(operator.getitem, _LanesType, types.Integer)
def _lower_getitem(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
    return builder.extract_element(*values)
