"""The operators of `Apply` nodes.

Operands have the result's type unless a comment says otherwise. An operator that has a function in
Halide's Python API has that function's name and meaning. Every operator is total.
"""

from enum import IntEnum, auto


class Op(IntEnum):
    # Primitives: the simplifier and every back end know these.
    ADD = auto()
    SUB = auto()  # negation is 0 - x, or -0.0 - x
    MUL = auto()
    DIV = auto()  # Euclidean on integers; a zero divisor gives zero
    MOD = auto()  # likewise; on floats it is a - b * floor(a / b)
    MIN = auto()
    MAX = auto()
    EQ = auto()  # comparisons give a bool; a > b is b < a
    NE = auto()
    LT = auto()
    LE = auto()
    AND = auto()  # bitwise, and so logical on bools
    OR = auto()
    XOR = auto()
    NOT = auto()
    SHIFT_LEFT = auto()  # the amount has the same width; a negative one shifts the other way
    SHIFT_RIGHT = auto()
    SELECT = auto()  # (bool, if true, if false)
    CAST = auto()  # from any type; to bool it is x != 0
    REINTERPRET = auto()  # from any type of the same width
    ABS = auto()  # of a signed integer, gives the unsigned type
    FMA = auto()
    SQRT = auto()
    FLOOR = auto()
    CEIL = auto()
    ROUND = auto()  # ties to even
    TRUNC = auto()
    POPCOUNT = auto()
    COUNT_LEADING_ZEROS = auto()
    COUNT_TRAILING_ZEROS = auto()
    SATURATING_ADD = auto()
    SATURATING_SUB = auto()

    # Composites: lowering expands them into primitives and calls to the C math library.
    ABSD = auto()  # of integers, gives the unsigned type
    LERP = auto()  # (zero value, one value, weight); the weight is a float or unsigned
    SATURATING_CAST = auto()
    HALVING_ADD = auto()
    HALVING_SUB = auto()
    ROUNDING_HALVING_ADD = auto()
    ROUNDING_SHIFT_LEFT = auto()
    ROUNDING_SHIFT_RIGHT = auto()
    MUL_SHIFT_RIGHT = auto()  # (a, b, unsigned amount)
    ROUNDING_MUL_SHIFT_RIGHT = auto()
    IS_NAN = auto()  # these three give a bool
    IS_INF = auto()
    IS_FINITE = auto()
    EXP = auto()
    LOG = auto()
    POW = auto()
    ERF = auto()
    SIN = auto()
    COS = auto()
    TAN = auto()
    ASIN = auto()
    ACOS = auto()
    ATAN = auto()
    ATAN2 = auto()
    SINH = auto()
    COSH = auto()
    TANH = auto()
    ASINH = auto()
    ACOSH = auto()
    ATANH = auto()
    FAST_EXP = auto()
    FAST_LOG = auto()
    FAST_POW = auto()
    FAST_SIN = auto()
    FAST_COS = auto()
    FAST_INVERSE = auto()
    FAST_INVERSE_SQRT = auto()

    # Hints: the value is the first operand's.
    LIKELY = auto()
    STRICT_FLOAT = auto()  # no float operation beneath it is fused or reordered
    UNSAFE_PROMISE_CLAMPED = auto()  # (value, lowest, highest)
    MEMOIZE_TAG = auto()  # (value, *cache keys of any type)

    # Effects.
    PRINT = auto()  # (value, bool, *parts): if true, prints the parts with nothing between them
    REQUIRE = auto()  # (value, bool, *parts): if false, fails with the parts as its message
    UNDEF = auto()  # (): a store that depends on it does not happen
    USER_CONTEXT = auto()  # (): the handle that the pipeline's caller passed

    # In an update's args and values only: see `program.lanes`.
    GATHER = auto()  # (*lanes): Halide's gather and scatter

    # Made only by lowering.
    STRICT_ADD = auto()
    STRICT_SUB = auto()
    STRICT_MUL = auto()
    STRICT_DIV = auto()
    TRACE = auto()  # (value, event, name, tag, component, parent id, *coordinates): an event's id
    FORMAT = auto()  # (*parts): the address of their text
    TRACED = auto()  # (value, TRACE): the value, once the event is recorded
    PAD_ROW = auto()  # (extent, elements in a cache line): a stride that suits the cache
    ADDRESS_OF = auto()  # (text): of the symbol of that name
    RAMP = auto()  # (scalar base, scalar stride)
    PAIRS = auto()  # (vector) to one twice as long: each lane, and then that lane plus one
    BROADCAST = auto()  # (scalar)
    DOT = auto()  # (sums, a, b): each sum, plus the products of its share of their narrower lanes
    PERMUTE = auto()  # (table, unsigned indices): its lanes at those indices, modulo its length
    WARP_SHUFFLE = auto()  # (value, lane, count): that lane's value, once all of them are here
    VECTOR_REDUCE_ADD = auto()  # (vector) to a scalar
    VECTOR_REDUCE_MUL = auto()
    VECTOR_REDUCE_MIN = auto()
    VECTOR_REDUCE_MAX = auto()
    VECTOR_REDUCE_AND = auto()
    VECTOR_REDUCE_OR = auto()


COMPARISONS = frozenset({Op.EQ, Op.NE, Op.LT, Op.LE})
