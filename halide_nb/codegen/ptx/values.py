"""Expressions in a kernel. A device's registers have 32 bits, and it has no vector arithmetic."""

from __future__ import annotations

from collections.abc import Hashable, Set

from halide_nb.algebra.linear import int_value
from halide_nb.codegen.builder import Builder, ScopeKind, Value
from halide_nb.codegen.fusion import Fusion
from halide_nb.codegen.module import Module
from halide_nb.codegen.ptx import memory
from halide_nb.codegen.values import Values
from halide_nb.errors import InternalError
from halide_nb.ir.expr import Apply, Buffer, Expr, Load, MaskedLoad, Var
from halide_nb.ir.ops import Op
from halide_nb.ir.types import I32, I64, U32, Type, TypeCode
from halide_nb.lowering.vector_unit import VectorUnit

_WARP = 32


class KernelBuilder(Builder):
    def _leaves_branch(self, home: int) -> bool:
        """A thread runs only once, so that pays only on the way out of a loop."""
        return any(scope.kind is ScopeKind.LOOP for scope in self.scopes[home + 1 :])


def _cannot_fail(*_: object) -> None:
    raise InternalError("A kernel cannot fail.")


class KernelValues(Values):
    def __init__(
        self, module: Module, builder: Builder, fusion: Fusion, coordinate: Type = I32
    ) -> None:
        super().__init__(module, builder, _cannot_fail, fusion)
        self.coordinate, self.unit = coordinate, VectorUnit()
        self.aligned: Set[memory.Access] = frozenset()
        self.unchanging: Set[Buffer] = frozenset()  # global memory that the kernel only reads
        self.addresses: dict[Hashable, Value] = {}
        self.constants: dict[Hashable, int] = {}
        # What rests on 64 bits on the host, such as the solved bounds of a loop, does so here too.
        self.wide: KernelValues = (
            self if coordinate is I64 else KernelValues(module, builder, fusion, I64)
        )

    def define(self, var: Var, value: Value, wide: Value | None = None) -> None:
        super().define(var, value)
        if self.wide is not self:
            if var.type is I32 and wide is None:
                wide = self.math(I32).convert("sext", Value(value.name, self.builder.depth), I64)
            self.wide.define(var, wide or value)

    def start_statement(self) -> None:
        super().start_statement()
        if self.wide is not self:
            self.wide.start_statement()

    def _moving(self, node: Expr) -> Set[Var]:
        return super()._moving(node) if self.builder.loop_depth else node.free

    def _emit(self, node: Expr) -> Value:
        if isinstance(node, Load | MaskedLoad):
            return memory.load(self, node)
        if type(node) is Apply and node.op is Op.WARP_SHUFFLE:
            return self._warp_shuffle(node)
        return super()._emit(node)

    def _warp_shuffle(self, node: Apply) -> Value:
        """It moves 32 bits at a time, and waits only for its own part of the warp."""
        (value, source, count), builder, words = node.args, self.builder, self.math(U32)
        lanes = int_value(count) or _WARP
        members = words.constant((1 << lanes) - 1)
        if lanes < _WARP:
            lane = builder.pure("call i32 @llvm.nvvm.read.ptx.sreg.laneid()")
            members = words.binary("shl", members, words.binary("and", lane, _WARP - lanes))
        where = f"{self.typed(source)}, i32 {(_WARP - lanes) << 8 | _WARP - 1}"
        bits = node.type.with_code(TypeCode.UINT)
        wide = bits.with_bits(max(bits.bits, 32))
        steps = [(node.type, "bitcast", bits, "bitcast"), (bits, "zext", wide, "trunc")]
        steps.append((wide, "bitcast", parts := U32.with_lanes(wide.bits // 32), "bitcast"))
        steps = [step for step in steps if step[0] is not step[2]]
        held = self.exact(value)
        for before, forth, after, _ in steps:
            held = self.math(before).convert(forth, held, after)
        moved = [
            builder.here(f"call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 {members}, i32 {it}, {where})")
            for it in ([held] if parts is U32 else [self.lane(parts, held, at) for at in (0, 1)])
        ]
        held = moved[0] if parts is U32 else self.vector(parts, moved)
        for before, _, after, back in reversed(steps):
            held = self.math(after).convert(back, held, before)
        return held
