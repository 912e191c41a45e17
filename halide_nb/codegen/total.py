"""Division, shifts and casts of floats for any operands, from steps that hold only for some.

Every back end builds them this way. The steps have the names that LLVM gives them.
"""

from abc import ABC, abstractmethod
from typing import Generic, TypeVar

import numpy as np

from halide_nb.algebra.ranges import is_nonnegative, range_of
from halide_nb.ir.expr import Apply
from halide_nb.ir.ops import Op
from halide_nb.ir.types import F32, I32, Type
from halide_nb.lowering.vectors import uniform_value

V = TypeVar("V")


def truncated_type(to: Type) -> Type:
    """A float becomes a narrow integer by way of an int32."""
    return to if to.bits >= 32 else I32.with_lanes(to.lanes)


class TotalArithmetic(ABC, Generic[V]):
    """Operations on a back end's values `V`, which are all of one type."""

    _type: Type

    @abstractmethod
    def constant(self, value: float) -> V: ...

    @abstractmethod
    def binary(self, instruction: str, a: V, b: V | int) -> V: ...

    @abstractmethod
    def intrinsic(self, name: str, *args: V) -> V: ...

    @abstractmethod
    def magnitude(self, a: V) -> V:
        """Of a signed integer. The lowest one is left as it is."""

    @abstractmethod
    def select(self, condition: V, a: V, b: V) -> V: ...

    def quotient(self, node: Apply, a: V, b: V) -> V:
        """Unsigned. `a` is no larger than the node's dividend can be, and `b` is not zero."""
        return self.binary("udiv", a, b)

    def divide(self, node: Apply, a: V, b: V) -> V:
        """Euclidean, and zero for a divisor of zero."""
        dividend, divisor = node.args
        is_quotient, is_signed = node.op is Op.DIV, self._type.is_signed
        known = uniform_value(divisor) or 0
        if known > 0 and known & (known - 1) == 0:
            if not is_quotient:
                return self.binary("and", a, known - 1)
            return self.binary("ashr" if is_signed else "lshr", a, known.bit_length() - 1)
        magnitude = b
        if is_signed and not is_nonnegative(divisor):
            magnitude = self.magnitude(b)
        # Even a divisor known to be positive where it is used may be zero where it is hoisted to.
        safe = magnitude if known > 0 else self.intrinsic("umax", magnitude, self.constant(1))
        if is_signed and not is_nonnegative(dividend):
            # Flooring a negative number is flooring its complement, complemented.
            sign = self.binary("ashr", a, self._type.bits - 1)
            floor = self.binary("xor", self.quotient(node, self.binary("xor", a, sign), safe), sign)
        else:
            floor = self.quotient(node, a, safe)
        if not is_quotient:
            return self.binary("sub", a, self.binary("mul", floor, safe))
        if magnitude is not b:
            negated = self.binary("sub", self.constant(0), floor)
            floor = self.select(self.binary("icmp slt", b, 0), negated, floor)
        if range_of(divisor)[0] > 0:
            return floor
        return self.select(self.binary("icmp eq", b, 0), self.constant(0), floor)

    def shift(self, node: Apply, a: V, amount: V) -> V:
        bits, right = self._type.bits, "ashr" if self._type.is_signed else "lshr"
        forward, backward = ("shl", right) if node.op is Op.SHIFT_LEFT else (right, "shl")
        low, high = range_of(node.args[1])
        if 0 <= low <= high < bits:
            return self.binary(forward, a, amount)

        def by_any(instruction: str, distance: V) -> V:
            shifted = self.binary(
                instruction, a, self.intrinsic("umin", distance, self.constant(bits - 1))
            )
            if instruction == "ashr":
                return shifted
            return self.select(self.binary("icmp ult", distance, bits), shifted, self.constant(0))

        if low >= 0:
            return by_any(forward, amount)
        opposite = by_any(backward, self.binary("sub", self.constant(0), amount))
        return self.select(self.binary("icmp slt", amount, 0), opposite, by_any(forward, amount))

    def saturate(self, a: V, to: Type) -> V:
        """A float within the range of an integer type. A NaN gives the lowest."""
        scalar = np.float32 if self._type.bits == F32.bits else np.float64
        highest = float(np.nextafter(scalar(to.highest + 1), scalar(0)))
        for order, limit in (("fcmp ogt", to.lowest), ("fcmp olt", highest)):
            a = self.select(self.binary(order, a, self.constant(limit)), a, self.constant(limit))
        return a
