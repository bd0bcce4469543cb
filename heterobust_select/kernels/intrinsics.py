"""Processor instructions that numba does not reach on its own, written for LLVM, which lowers them for any
processor: counting bits, comparing several boxes at once, and the matrix product of learned fusion."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .compiling import helper

#: How many boxes ``overlap_bits`` compares at once.
LANES = 8
#: The number of columns of a product must be a multiple of this.
TILE = 16


@intrinsic
def popcount(_typing: Any, word: Any) -> Any:
    """The number of set bits of a 64-bit word."""
    return types.int64(word), lambda _context, builder, _signature, args: builder.ctpop(args[0])


@intrinsic
def lowest_bit(_typing: Any, word: Any) -> Any:
    """The position of the lowest set bit of a 64-bit word that is not zero."""

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], context.get_constant(types.boolean, True))

    return types.int64(word), generate


def _in_every_lane(builder: Any, vector: Any, value: Any) -> Any:
    first = builder.insert_element(vector(None), value, ir.IntType(64)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), vector.count)(None))


@intrinsic
def overlap_bits(_typing: Any, groups: Any, group: Any, box: Any, share: Any, own: Any) -> Any:
    """Compare a box with ``LANES`` boxes at once. ``groups[group]`` holds their x1, y1, x2, y2 and area,
    a row each. Bit k says that ``intersection(box, box k) > share * area k + own``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector, index = ir.VectorType(ir.DoubleType(), LANES), ir.IntType(64)
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        rows = builder.gep(builder.bitcast(data, vector.as_pointer()), [builder.mul(args[1], index(5))])
        theirs = [builder.load(builder.gep(rows, [index(row)]), align=8) for row in range(5)]

        def pick(order: str, a: Any, b: Any) -> Any:
            return builder.select(builder.fcmp_ordered(order, a, b), a, b)

        numbers = [*cgutils.unpack_tuple(builder, args[2]), *args[3:]]
        *ours, share, own = (_in_every_lane(builder, vector, number) for number in numbers)
        width, height = (
            builder.fsub(pick("<", ours[axis + 2], theirs[axis + 2]), pick(">", ours[axis], theirs[axis]))
            for axis in (0, 1)
        )
        shared = builder.fmul(pick(">", width, vector(None)), height)
        above = builder.fcmp_ordered(">", shared, builder.fadd(builder.fmul(share, theirs[4]), own))
        return builder.zext(builder.bitcast(above, ir.IntType(LANES)), index)

    return types.int64(groups, types.int64, box, types.float64, types.float64), generate


@intrinsic
def _multiply_tile(_typing: Any, a: Any, b: Any, rows: Any, column: Any, out: Any) -> Any:
    """Fill ``TILE`` columns of some ``rows`` of ``out`` from ``a @ b``, in single precision. The sums stay
    in the processor's registers, which numba's own loops cannot do. Terms are added four at a time."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector, index = ir.VectorType(ir.FloatType(), TILE), ir.IntType(64)
        arrays = {i: context.make_array(signature.args[i])(context, builder, args[i]) for i in (0, 1, 4)}
        rows, column = cgutils.unpack_tuple(builder, args[2]), args[3]
        sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in rows]

        def address(argument: int, *place: Any) -> Any:
            return cgutils.get_item_pointer(
                context, builder, signature.args[argument], arrays[argument], place
            )

        def tile_at(argument: int, row: Any) -> Any:
            return builder.bitcast(address(argument, row, column), vector.as_pointer())

        def term(row: Any, k: Any) -> Any:
            """``a[row, k] * b[k, column : column + TILE]``"""
            factor = _in_every_lane(builder, vector, builder.load(address(0, row, k)))
            return builder.fmul(factor, builder.load(tile_at(1, k), align=4))

        terms = builder.extract_value(arrays[1].shape, 0)
        fours = builder.and_(terms, index(-4))
        with cgutils.for_range_slice(builder, index(0), fours, index(4)) as (k, _):
            for row, total in zip(rows, sums, strict=True):
                w, x, y, z = (term(row, builder.add(k, index(step))) for step in range(4))
                four = builder.fadd(builder.fadd(w, x), builder.fadd(y, z))
                builder.store(builder.fadd(builder.load(total), four), total)
        with cgutils.for_range_slice(builder, fours, terms, index(1)) as (k, _):
            for row, total in zip(rows, sums, strict=True):
                builder.store(builder.fadd(builder.load(total), term(row, k)), total)
        for row, total in zip(rows, sums, strict=True):
            builder.store(builder.load(total), tile_at(4, row), align=4)

    return types.void(a, b, rows, types.int64, out), generate


@helper
def multiply(a: np.ndarray, b: np.ndarray, rows: int, out: np.ndarray) -> None:
    """The first ``rows`` rows of ``a @ b``. ``b`` and ``out`` are contiguous.

    It is written out, because BLAS sums in an order that depends on the size of the batch and the number of
    threads, and a box must get the same score however it is fused.
    """
    for column in range(0, b.shape[1], TILE):
        for row in range(0, rows, 2):
            _multiply_tile(a, b, (row, min(row + 1, rows - 1)), column, out)
