"""The instructions of one function: between words, C types and memory."""

from __future__ import annotations

from itertools import count
from typing import Any, NamedTuple

from halide_nb.runtime.native.dialect import I64, Layout, layout_of, scalar_of


class Word(NamedTuple):
    """A value: an i64 operand, and the annotation that says if it has fields or can be called."""

    operand: str
    kind: Any = I64


class Place(NamedTuple):
    """A variable or a field: a ptr operand, and the annotation of what is stored there."""

    pointer: str
    kind: Any


NOTHING = Word("poison")


class Writer:
    def __init__(self, pointer_bits: int) -> None:
        self._pointer_bits = pointer_bits
        self.numbers = count()
        self.allocas: list[str] = []
        self.lines: list[str] = []

    # Instructions and blocks.

    def emit(self, instruction: str) -> str:
        name = f"%t.{next(self.numbers)}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def alloca(self, operands: str) -> str:
        name = f"%slot.{next(self.numbers)}"
        self.allocas.append(f"{name} = alloca {operands}")
        return name

    def labels(self, how_many: int) -> list[str]:
        return [f"block.{next(self.numbers)}" for _ in range(how_many)]

    def start(self, label: str, *, after_jump_to: str | None = None) -> None:
        if after_jump_to:
            self.lines.append(f"br label %{after_jump_to}")
        self.lines.append(f"{label}:")

    # Between words and C types.

    def layout(self, struct: Any) -> Layout:
        return layout_of(struct, self._pointer_bits)

    def bits(self, kind: Any) -> int:
        return scalar_of(kind).bits(self._pointer_bits)

    def llvm(self, kind: Any) -> str:
        return "void" if kind is None else scalar_of(kind).llvm or f"i{self.bits(kind)}"

    def extension(self, kind: Any) -> str:
        """How a call widens a small integer. RISC-V wants even an unsigned int sign-extended."""
        if kind is None or scalar_of(kind).llvm or self.bits(kind) > 32:
            return ""
        return "signext " if self.bits(kind) == 32 else "zeroext "

    def widen(self, operand: str, kind: Any) -> Word:
        llvm, bits = self.llvm(kind), self.bits(kind)
        if llvm == "ptr":
            return self.address(operand, kind)
        if llvm != f"i{bits}":
            operand = self.emit(f"bitcast {llvm} {operand} to i{bits}")
        if bits < 64:
            extend = "sext" if scalar_of(kind).ctype(-1).value < 0 else "zext"
            operand = self.emit(f"{extend} i{bits} {operand} to i64")
        return Word(operand, kind)

    def narrow(self, word: Word, kind: Any) -> str:
        operand, llvm, bits = word.operand, self.llvm(kind), self.bits(kind)
        if llvm == "ptr":
            return self.emit(f"inttoptr i64 {operand} to ptr")
        if bits < 64:
            operand = self.emit(f"trunc i64 {operand} to i{bits}")
        if llvm != f"i{bits}":
            operand = self.emit(f"bitcast i{bits} {operand} to {llvm}")
        return operand

    def typed(self, word: Word, kind: Any) -> str:
        """`word` as an operand such as `i32 %t.3`."""
        return f"{self.llvm(kind)} {self.narrow(word, kind)}"

    def address(self, pointer: str, kind: Any = I64) -> Word:
        return Word(self.emit(f"ptrtoint ptr {pointer} to i64"), kind)

    # Memory.

    def field(self, struct: Word, name: str) -> Place:
        offset, kind, _ = self.layout(struct.kind).fields[name]
        base = self.typed(struct, struct.kind)
        return Place(self.emit(f"getelementptr i8, {base}, i64 {offset}"), kind)

    def load(self, place: Place) -> Word:
        atomic, ordering = self._atomicity(place)
        loaded = self.emit(f"load {atomic}{self.llvm(place.kind)}, ptr {place.pointer}{ordering}")
        return self.widen(loaded, place.kind)

    def store(self, place: Place, word: Word) -> None:
        atomic, ordering = self._atomicity(place)
        value = self.typed(word, place.kind)
        self.lines.append(f"store {atomic}{value}, ptr {place.pointer}{ordering}")

    def _atomicity(self, place: Place) -> tuple[str, str]:
        if ordering := scalar_of(place.kind).ordering:
            return "atomic ", f" {ordering}, align {self.bits(place.kind) // 8}"
        return "", ""
