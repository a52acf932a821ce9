"""Memory access for kernels: vector loads and stores, array copies and stack arrays."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from smd.dsp.lanes import FLOAT_VECTOR, LANES, LANES_TYPE, Lanes


def _emit_address(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
    """Return a pointer to array[start : start + 16], checked if NUMBA_BOUNDSCHECK is set."""
    array = context.make_array(signature.args[0])(context, builder, values[0])
    if context.enable_boundscheck:
        for index in (values[1], builder.add(values[1], values[1].type(LANES - 1))):
            cgutils.do_boundscheck(context, builder, index, array.nitems)
    vector_type = ir.VectorType(context.get_data_type(signature.args[0].dtype), LANES)
    return builder.bitcast(
        builder.gep(array.data, [values[1]], inbounds=True), vector_type.as_pointer()
    )


def _is_vectorisable(array: types.Type) -> bool:
    return bool(array.layout == "C" and array.dtype in (types.float32, types.int32, types.int16))


def _load(_: Any, array: Any, start: Any) -> Any:
    """load(array, start): 16 elements of a contiguous array, from the flat index `start`."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        vector = builder.load(_emit_address(context, builder, signature, values), align=1)
        return vector if array.dtype == types.float32 else builder.sitofp(vector, FLOAT_VECTOR)

    return (LANES_TYPE(array, types.int64), emit) if _is_vectorisable(array) else None


def _load_strided(_: Any, array: Any, start: Any, stride: Any) -> Any:
    """load_strided(array, start, stride): 16 floats, `stride` elements apart.

    Unlike `load`, it has no store-forwarding stall after the elements were stored separately.
    """

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        flat, vector = context.make_array(array)(context, builder, values[0]), FLOAT_VECTOR(None)
        for lane in range(LANES):
            index = builder.add(values[1], builder.mul(values[2], values[2].type(lane)))
            if context.enable_boundscheck:
                cgutils.do_boundscheck(context, builder, index, flat.nitems)
            value = builder.load(builder.gep(flat.data, [index], inbounds=True))
            vector = builder.insert_element(vector, value, cgutils.int32_t(lane))
        return vector

    is_flat = array.layout == "C" and array.dtype == types.float32
    return (LANES_TYPE(array, types.int64, types.int64), emit) if is_flat else None


def _store(_: Any, array: Any, start: Any, lanes: Any) -> Any:
    """store(array, start, lanes): the inverse of `load`. Integer arrays truncate."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        address, vector = _emit_address(context, builder, signature, values), values[2]
        if array.dtype != types.float32:
            vector = builder.fptosi(vector, ir.VectorType(ir.IntType(array.dtype.bitwidth), LANES))
        builder.store(vector, address, align=1)

    return (types.none(array, types.int64, LANES_TYPE), emit) if _is_vectorisable(array) else None


def _copy_array(_: Any, target: Any, source: Any) -> Any:
    """copy_array(target, source): target[: len(source)] = source. The arrays may overlap."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        target_array = context.make_array(target)(context, builder, values[0])
        source_array = context.make_array(source)(context, builder, values[1])
        if context.enable_boundscheck:
            size_limit = builder.add(target_array.nitems, target_array.nitems.type(1))
            cgutils.do_boundscheck(context, builder, source_array.nitems, size_limit)
        item_bytes = context.get_abi_sizeof(context.get_data_type(source.dtype))
        cgutils.raw_memmove(
            builder, target_array.data, source_array.data, source_array.nitems, item_bytes
        )

    is_compatible = target.dtype == source.dtype and target.layout == source.layout == "C"
    return (types.none(target, source), emit) if is_compatible else None


def _make_stack_allocator(dtype: types.Type, zeroed: bool = True) -> Callable[[int], Any]:
    def allocate(_: Any, size: Any) -> Any:
        array_type = types.Array(dtype, 1, "C")

        def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
            count, item_bytes = size.literal_value, dtype.bitwidth // 8
            with builder.goto_entry_block():
                data = builder.alloca(context.get_data_type(dtype), count)
                data.align = 64
            if zeroed:
                cgutils.memset(
                    builder, data, context.get_constant(types.intp, item_bytes * count), 0
                )
            array = context.make_array(array_type)(context, builder)
            length, stride = (context.get_constant(types.intp, n) for n in (count, item_bytes))
            populate_array(array, data, [length], [stride], stride, meminfo=None)
            return array._getvalue()

        return (array_type(size), emit) if isinstance(size, types.IntegerLiteral) else None

    compiled: Callable[[int], Any] = intrinsic(prefer_literal=True)(allocate)
    return compiled


load: Callable[[Any, Any], Lanes] = intrinsic(_load)
load_strided: Callable[[Any, Any, Any], Lanes] = intrinsic(_load_strided)
store: Callable[[Any, Any, Lanes], None] = intrinsic(_store)
copy_array: Callable[[Any, Any], None] = intrinsic(_copy_array)
# Zeroed stack arrays, valid until the kernel returns. The size is a literal or a constant's
# name, not an expression.
alloc_floats = _make_stack_allocator(types.float32)
alloc_ints = _make_stack_allocator(types.int32)
alloc_doubles = _make_stack_allocator(types.float64)
# Uninitialised stack arrays, for large arrays that are written before they are read.
alloc_raw_floats = _make_stack_allocator(types.float32, zeroed=False)
alloc_raw_ints = _make_stack_allocator(types.int32, zeroed=False)
