"""Processor instructions that numba does not reach on its own. LLVM lowers them for any processor."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 8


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


@intrinsic
def overlap_bits(_typing: Any, groups: Any, group: Any, box: Any, share: Any, own: Any) -> Any:
    """Compare a box with ``LANES`` boxes at once. ``groups[group]`` holds their x1, y1, x2, y2 and area,
    a row each. Bit k says that ``intersection(box, box k) > share * area k + own``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector, index = ir.VectorType(ir.DoubleType(), LANES), ir.IntType(64)
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        rows = builder.gep(builder.bitcast(data, vector.as_pointer()), [builder.mul(args[1], index(5))])
        theirs = [builder.load(builder.gep(rows, [index(row)]), align=8) for row in range(5)]

        def in_every_lane(value: Any) -> Any:
            first = builder.insert_element(vector(None), value, index(0))
            return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

        def pick(order: str, a: Any, b: Any) -> Any:
            return builder.select(builder.fcmp_ordered(order, a, b), a, b)

        *ours, share, own = map(in_every_lane, [*cgutils.unpack_tuple(builder, args[2]), *args[3:]])
        width, height = (
            builder.fsub(pick("<", ours[axis + 2], theirs[axis + 2]), pick(">", ours[axis], theirs[axis]))
            for axis in (0, 1)
        )
        shared = builder.fmul(pick(">", width, vector(None)), height)
        above = builder.fcmp_ordered(">", shared, builder.fadd(builder.fmul(share, theirs[4]), own))
        return builder.zext(builder.bitcast(above, ir.IntType(LANES)), index)

    return types.int64(groups, types.int64, box, types.float64, types.float64), generate
