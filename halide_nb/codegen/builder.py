"""Writes one LLVM function as text, sharing and hoisting its instructions as they are written.

An instruction that has been written before is not written again, and one that does not depend on
a loop goes in front of it. So LLVM needs to run almost no passes.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from halide_nb.ir.expr import Buffer


class Value(NamedTuple):
    name: str
    depth: int = 0  # of the scope that it is defined in

    def __str__(self) -> str:
        return self.name


class ScopeKind(Enum):
    LOOP = auto()  # runs at least once
    BRANCH = auto()
    COLD = auto()  # nothing is hoisted out of it, to leave the registers to hotter code


@dataclass
class Scope:
    kind: ScopeKind
    writes: frozenset[Buffer] | None = None  # None if it may write anything, or fail midway
    lines: list[str] = field(default_factory=list)
    entries: list[tuple[dict[Hashable, Value], Hashable]] = field(default_factory=list)
    location: str | None = None  # if set, that of whatever is hoisted into it


class Builder:
    def __init__(self, name: str, relocates_hoisted: bool = False) -> None:
        self.name, self._relocates_hoisted = name, relocates_hoisted
        self.location = ""  # the debug location to attach
        self.scopes = [Scope(ScopeKind.BRANCH)]
        self.allocas: list[str] = []
        self.cold: list[str] = []  # blocks that end in failure
        self._count = 0
        self._homes = [0]  # for each depth, where an instruction goes whose operands are that deep
        self._written: dict[Hashable, Value] = {}
        self._versions: Counter[Buffer | None] = Counter()

    @property
    def depth(self) -> int:
        return len(self.scopes) - 1

    @property
    def loop_depth(self) -> int:
        """The depth of the innermost loop's scope, or zero."""
        return max(
            [at for at, it in enumerate(self.scopes) if it.kind is ScopeKind.LOOP], default=0
        )

    @property
    def is_cold(self) -> bool:
        return any(scope.kind is ScopeKind.COLD for scope in self.scopes)

    def fresh(self, stem: str = "v") -> str:
        self._count += 1
        return f"{stem}{self._count}"

    def remember(self, table: dict[Hashable, Value], key: Hashable, value: Value) -> None:
        """Enter a value in a table, until its scope ends."""
        table[key] = value
        self.scopes[value.depth].entries.append((table, key))

    def pure(self, instruction: str, *operands: Value) -> Value:
        """An instruction that is safe to run at any time."""
        if value := self._written.get(instruction):
            return value
        lowest = 0
        for operand in operands:
            if operand.depth > lowest:
                lowest = operand.depth
        return self._share(instruction, instruction, self._homes[lowest])

    def read(self, buffer: Buffer, instruction: str, *operands: Value) -> Value:
        """A load. It leaves a loop only if it always runs there and nothing changes its value."""
        key = (instruction, self._versions[buffer], self._versions[None])
        if value := self._written.get(key):
            return value
        lowest, depth = max(operand.depth for operand in operands), self.depth
        while depth > lowest and (scope := self.scopes[depth]).kind is ScopeKind.LOOP:
            if scope.writes is None or buffer in scope.writes:
                break
            depth -= 1
        return self._share(key, instruction, depth)

    def _share(self, key: Hashable, instruction: str, depth: int) -> Value:
        self._count += 1
        name, scope = f"%v{self._count}", self.scopes[depth]
        self._written[key] = value = Value(name, depth)
        scope.lines.append(f"  {name} = {instruction}{scope.location or self.location}")
        scope.entries.append((self._written, key))
        return value

    def overwrite(self, buffers: frozenset[Buffer] | None) -> None:
        """Note that some memory, or else any, may have changed."""
        self._versions.update((None,) if buffers is None else buffers)

    def here(self, instruction: str) -> Value:
        """An instruction that stays where it is."""
        name = "%" + self.fresh()
        self.do(f"{name} = {instruction}")
        return Value(name, self.depth)

    def do(self, instruction: str) -> None:
        self.scopes[-1].lines.append(f"  {instruction}{self.location}")

    def label(self, name: str) -> None:
        self.scopes[-1].lines.append(f"{name}:")

    def jump_into(self, name: str) -> None:
        self.do(f"br label %{name}")
        self.label(name)

    def alloca(self, type_name: str, alignment: int = 8) -> Value:
        name = "%" + self.fresh("slot")
        self.allocas.append(f"  {name} = alloca {type_name}, align {alignment}")
        return Value(name)

    @contextmanager
    def scope(
        self, kind: ScopeKind, writes: frozenset[Buffer] | None = None
    ) -> Iterator[list[str]]:
        """Gives the scope's lines, for the caller to `include` after whatever was hoisted."""
        outer = self.scopes[-1]
        outer.location = self.location if self._relocates_hoisted else None
        self.scopes.append(scope := Scope(kind, writes))
        location, homes, depth = self.location, self._homes, self.depth
        leaves = [
            kind is ScopeKind.LOOP or (kind is ScopeKind.BRANCH and self._leaves_branch(home))
            for home in homes
        ]
        self._homes = [
            home if left else depth for home, left in zip(homes, leaves, strict=True)
        ] + [depth]
        yield scope.lines
        self.location, self._homes, outer.location = location, homes, None
        for table, key in self.scopes.pop().entries:
            table.pop(key, None)

    def _leaves_branch(self, home: int) -> bool:
        """Whether what could go to that depth is hoisted out of the innermost scope, a branch."""
        return home < self.depth - 1

    def include(self, lines: list[str]) -> None:
        self.scopes[-1].lines += lines

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        then, after = self.fresh("then"), self.fresh("after")
        with self.scope(ScopeKind.BRANCH) as lines:
            yield
        self.do(f"br i1 {condition}, label %{then}, label %{after}")
        self.label(then)
        self.include(lines)
        self.jump_into(after)

    def only_if(self, condition: Value, type_name: str, compute: Callable[[], Value]) -> Value:
        """A value that is computed if the condition holds, and is otherwise zero."""
        before, done = self.fresh("before"), self.fresh("done")
        self.jump_into(before)
        with self.when(condition):
            value = compute()
            self.jump_into(done)
        return self.here(f"phi {type_name} [zeroinitializer, %{before}], [{value}, %{done}]")
