"""Bit-level helpers, and instructions that numba has no word for. LLVM fits them to each processor."""

import sys
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from spark_cgdt.core.kernels.jit import inlined

LANES = 16
# An unsigned index spares numba's test for negative ones, which halves the speed of a tight loop.
unsigned = np.uint64


def _address(context: Any, builder: Any, kind: Any, array: Any, place: Any, n_cells: int = 0) -> Any:
    """Under NUMBA_BOUNDSCHECK, `n_cells` from `place` must lie in the array."""
    cells = context.make_array(kind)(context, builder, array)
    if n_cells and numba.config.BOUNDSCHECK:
        for end in (place, builder.add(place, place.type(n_cells - 1))):
            cgutils.do_boundscheck(context, builder, end, cells.nitems)
    return builder.gep(cells.data, [place])


@intrinsic
def prefetch(_: Any, array: Any, place: Any) -> Any:
    """Start loading a cell of a contiguous array, counted as if it were flat. Any place is harmless."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.bitcast(_address(context, builder, array, *arguments), cgutils.voidptr_t)
        word = cgutils.int32_t
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, word(0), word(3), word(1)])  # to read, to keep, as data

    return types.void(array, types.int64), generate


@intrinsic
def load_word(_: Any, data: Any, place: Any) -> Any:
    """Return the eight bytes from `place` as one number, the first byte lowest."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = builder.bitcast(
            _address(context, builder, data, arguments[0], arguments[1], 8), ir.IntType(64).as_pointer()
        )
        word = builder.load(address, align=1)
        return word if sys.byteorder == "little" else builder.bswap(word)

    return types.uint64(data, types.int64), generate


@intrinsic
def compare_lanes(_: Any, keys: Any, start: Any, own: Any) -> Any:
    """Compare LANES doubles or int64s from `start` with `own`. Return the bits of lower and equal ones."""
    result = types.UniTuple(types.uint64, 2)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(context.get_value_type(keys.dtype), LANES)
        address = _address(context, builder, keys, arguments[0], arguments[1], LANES)
        lanes = builder.load(builder.bitcast(address, vector.as_pointer()), align=8)
        first = builder.insert_element(vector(None), arguments[2], cgutils.int32_t(0))
        spread = builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, LANES)(None))
        compare = builder.fcmp_ordered if keys.dtype == types.float64 else builder.icmp_signed
        masks = (compare(operator, lanes, spread) for operator in ("<", "=="))
        bits = [builder.zext(builder.bitcast(mask, ir.IntType(LANES)), ir.IntType(64)) for mask in masks]
        return context.make_tuple(builder, result, bits)

    return result(keys, types.int64, keys.dtype), generate


@intrinsic
def flat(_: Any, array: Any) -> Any:
    """Return a contiguous array as one of a single axis."""
    kind = array.copy(ndim=1, layout="C")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        given, result = (
            context.make_array(array)(context, builder, arguments[0]),
            context.make_array(kind)(context, builder),
        )
        sizes = {"shape": [given.nitems], "strides": [given.itemsize], "itemsize": given.itemsize}
        context.populate_array(result, data=given.data, meminfo=None, **sizes)
        return result._getvalue()

    return (kind(array), generate) if array.layout == "C" else None


@intrinsic
def add_pair(_: Any, array: Any, place: Any, first: Any, second: Any) -> Any:
    """Add to two neighbouring doubles of a contiguous array, counted as if it were flat, in one step."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pair = ir.VectorType(ir.DoubleType(), 2)
        address = builder.bitcast(_address(context, builder, array, *arguments[:2], 2), pair.as_pointer())
        added = pair(None)
        for lane, value in enumerate(arguments[2:]):
            added = builder.insert_element(added, value, cgutils.int32_t(lane))
        builder.store(builder.fadd(builder.load(address, align=8), added), address, align=8)

    return types.void(array, types.int64, types.float64, types.float64), generate


@intrinsic
def count_ones(_: Any, bits: Any) -> Any:
    return types.int64(types.uint64), lambda context, builder, signature, given: builder.ctpop(given[0])


@intrinsic
def trailing_zeros(_: Any, bits: Any) -> Any:
    return bits(bits), lambda context, builder, signature, given: builder.cttz(given[0], cgutils.false_bit)


@intrinsic
def leading_zeros(_: Any, bits: Any) -> Any:
    return bits(bits), lambda context, builder, signature, given: builder.ctlz(given[0], cgutils.false_bit)


@inlined
def bits_of(value: float) -> np.int64:
    return np.float64(value).view(np.int64)


@inlined
def mix(key: np.uint64) -> np.uint64:
    """Scramble a key so that its top bits depend on all of it."""
    key = (key ^ (key >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return (key ^ (key >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
