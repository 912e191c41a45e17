"""Translate the native runtime from its dialect of Python (`native/dialect.py`) to LLVM IR.

    def twice(x: I32) -> I32:               define i32 @twice(i32 %x) {
        return x + x                  =>      ...widen x to a word, add, narrow, return...
                                            }

Every local variable is a stack slot, which LLVM promotes to a register.
"""

from __future__ import annotations

import ast
import builtins
import ctypes
import inspect
from collections.abc import Callable, Iterable
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, get_args

from halide_nb.codegen.machine import module_header
from halide_nb.errors import InternalError
from halide_nb.runtime.native import dialect
from halide_nb.runtime.native.dialect import I64, Static, is_struct, layout_of, scalar_of, size_of
from halide_nb.target import Target, TargetArch, TargetOS

Function = Callable[..., Any]

_ARITHMETIC = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.FloorDiv: "sdiv",
    ast.Mod: "srem",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.LShift: "shl",
    ast.RShift: "ashr",
}
_COMPARISONS = {
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "slt",
    ast.LtE: "sle",
    ast.Gt: "sgt",
    ast.GtE: "sge",
}
_ATOMICS: dict[Function, str] = {
    dialect.fetch_add: "add",
    dialect.fetch_and: "and",
    dialect.fetch_or: "or",
    dialect.exchange: "xchg",
}


class _Word(NamedTuple):
    """A value: an i64 operand, and the annotation that says if it has fields or can be called."""

    operand: str
    kind: Any = I64


class _Place(NamedTuple):
    """A variable or a field: a ptr operand, and the annotation of what is stored there."""

    pointer: str
    kind: Any


class Signature(NamedTuple):
    """A function's annotations."""

    parameters: dict[str, Any]
    result: Any
    is_variadic: bool = False


def translate(exports: Iterable[Function], target: Target) -> str:
    """A module that defines `exports` under their own names, and all that they need."""
    module = _Module(frozenset(exports), target)
    for function in sorted(module.exports, key=lambda function: function.__name__):
        module.symbol(function)
    for function in module.functions:  # The list grows as calls are found.
        module.lines.append(_Body(module, function).translate())
    return module_header(target) + "\n".join(module.lines)


@cache
def signature_of(function: Function) -> Signature:
    annotations = inspect.get_annotations(function, eval_str=True)
    code = function.__code__
    parameters = {name: annotations[name] for name in code.co_varnames[: code.co_argcount]}
    return Signature(parameters, annotations["return"], bool(code.co_flags & inspect.CO_VARARGS))


@cache
def _definitions(path: str) -> dict[str, ast.FunctionDef]:
    tree = ast.parse(Path(path).read_bytes())
    return {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}


def _statements(function: Function) -> list[ast.stmt]:
    """The body without its docstring or `...`, so empty for a function that the linker finds."""
    body = _definitions(function.__code__.co_filename)[function.__name__].body
    return [s for s in body if not (isinstance(s, ast.Expr) and isinstance(s.value, ast.Constant))]


def _llvm(kind: Any) -> str:
    return "void" if kind is None else scalar_of(kind).llvm


def _bits(kind: Any) -> int:
    return 8 * ctypes.sizeof(scalar_of(kind).ctype)


class _Module:
    def __init__(self, exports: frozenset[Function], target: Target) -> None:
        self.exports = exports
        self.target = target
        self.functions: list[Function] = []
        self.lines: list[str] = []
        self._symbols: dict[object, str] = {}

    def symbol(self, thing: Function | Static | str) -> str:
        """The name of a function, a static variable or a string, which joins the module."""
        if thing not in self._symbols:
            self._symbols[thing] = self._add(thing)
        return self._symbols[thing]

    def _add(self, thing: Function | Static | str) -> str:
        number = len(self._symbols)
        if isinstance(thing, str):
            data = thing.encode() + b"\0"
            escaped = "".join(f"\\{byte:02X}" for byte in data)
            self.lines.append(f'@text.{number} = private constant [{len(data)} x i8] c"{escaped}"')
            return f"@text.{number}"
        if isinstance(thing, Static):
            name = f"@{thing.struct.__name__}.{number}"
            kind = f"[{size_of(thing.struct)} x i8]"
            self.lines.append(f"{name} = internal global {kind} zeroinitializer, align 64")
            return name
        self.functions.append(thing)
        if thing in self.exports or not _statements(thing):
            return f"@{thing.__name__}"
        return f"@{thing.__module__.rpartition('.')[2]}.{thing.__name__}"


class _Body:
    """Translates one function."""

    def __init__(self, module: _Module, function: Function) -> None:
        self._module = module
        self._function = function
        self._signature = signature_of(function)
        self._numbers = count()
        self._allocas: list[str] = []
        self._lines: list[str] = []
        self._variables: dict[str, _Place] = {}
        self._loops: list[tuple[str, str]] = []  # where `continue` and `break` go

    def translate(self) -> str:
        parameters, result, is_variadic = self._signature
        formals = [f"{_llvm(kind)} %{name}" for name, kind in parameters.items()]
        symbol = self._module.symbol(self._function)
        head = f"{_llvm(result)} {symbol}({', '.join(formals + ['...'] * is_variadic)})"
        if not (statements := _statements(self._function)):
            return f"declare {head}"
        for name, kind in parameters.items():
            self._assign(ast.Name(name), self._widen(f"%{name}", kind))
        self._block(statements)
        self._lines.append("ret void" if result is None else "unreachable")
        linkage = "" if self._function in self._module.exports else "internal "
        return "\n".join([f"define {linkage}{head} nounwind {{", *self._allocas, *self._lines, "}"])

    # Instructions and blocks.

    def _emit(self, instruction: str) -> str:
        name = f"%t.{next(self._numbers)}"
        self._lines.append(f"{name} = {instruction}")
        return name

    def _alloca(self, operands: str) -> str:
        name = f"%slot.{next(self._numbers)}"
        self._allocas.append(f"{name} = alloca {operands}")
        return name

    def _labels(self, how_many: int) -> list[str]:
        return [f"block.{next(self._numbers)}" for _ in range(how_many)]

    def _start(self, label: str, *, after_jump_to: str | None = None) -> None:
        if after_jump_to:
            self._lines.append(f"br label %{after_jump_to}")
        self._lines.append(f"{label}:")

    def _unsupported(self, node: ast.stmt | ast.expr) -> InternalError:
        where = f"{self._function.__code__.co_filename}:{node.lineno}"
        return InternalError(f"{where}: the native dialect lacks `{ast.unparse(node)}`")

    # Between words and C types.

    def _widen(self, operand: str, kind: Any) -> _Word:
        scalar, bits = scalar_of(kind), _bits(kind)
        if scalar.llvm != f"i{bits}":
            cast = "ptrtoint" if scalar.llvm == "ptr" else "bitcast"
            operand = self._emit(f"{cast} {scalar.llvm} {operand} to i{bits}")
        if bits < 64:
            extend = "sext" if scalar.ctype(-1).value < 0 else "zext"
            operand = self._emit(f"{extend} i{bits} {operand} to i64")
        return _Word(operand, kind)

    def _narrow(self, word: _Word, kind: Any) -> str:
        """`word` as a typed operand, such as `i32 %t.3`."""
        operand, llvm, bits = word.operand, _llvm(kind), _bits(kind)
        if bits < 64:
            operand = self._emit(f"trunc i64 {operand} to i{bits}")
        if llvm != f"i{bits}":
            cast = "inttoptr" if llvm == "ptr" else "bitcast"
            operand = self._emit(f"{cast} i{bits} {operand} to {llvm}")
        return f"{llvm} {operand}"

    # Memory.

    def _place(self, node: ast.expr) -> _Place:
        match node:
            case ast.Name(name) if name in self._variables:
                return self._variables[name]
            case ast.Attribute(owner, name):
                return self._field(self._word(owner), name)
        raise self._unsupported(node)

    def _field(self, struct: _Word, name: str) -> _Place:
        offset, kind, _ = layout_of(struct.kind).fields[name]
        base = self._narrow(struct, struct.kind)
        return _Place(self._emit(f"getelementptr i8, {base}, i64 {offset}"), kind)

    def _load(self, place: _Place) -> _Word:
        atomic, ordering = self._atomicity(place)
        loaded = self._emit(f"load {atomic}{_llvm(place.kind)}, ptr {place.pointer}{ordering}")
        return self._widen(loaded, place.kind)

    def _store(self, place: _Place, word: _Word) -> None:
        atomic, ordering = self._atomicity(place)
        value = self._narrow(word, place.kind)
        self._lines.append(f"store {atomic}{value}, ptr {place.pointer}{ordering}")

    def _atomicity(self, place: _Place) -> tuple[str, str]:
        if ordering := scalar_of(place.kind).ordering:
            return "atomic ", f" {ordering}, align {_bits(place.kind) // 8}"
        return "", ""

    def _assign(self, target: ast.expr, word: _Word) -> None:
        if isinstance(target, ast.Name) and target.id not in self._variables:
            is_typed_address = _llvm(word.kind) == "ptr" and word.kind != dialect.Ptr
            kind = word.kind if is_typed_address else I64
            self._variables[target.id] = _Place(self._alloca(_llvm(kind)), kind)
        self._store(self._place(target), word)

    # Statements.

    def _block(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            self._statement(statement)

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Expr(value):
                self._word(value)
            case ast.Assign([target], value):
                self._assign(target, self._word(value))
            case ast.AugAssign(target, operator, value):
                self._assign(target, self._word(ast.BinOp(target, operator, value)))
            case ast.If(test, then, otherwise):
                self._if(test, lambda: self._block(then), lambda: self._block(otherwise))
            case ast.While(test, body, []):
                self._loop(test, body, step=[])
            case ast.For(ast.Name() as index, ast.Call(ast.Name("range"), [stop]), body, []):
                limit = ast.Name(f"stop.{next(self._numbers)}")
                self._assign(limit, self._word(stop))
                self._assign(index, _Word("0"))
                step = ast.AugAssign(index, ast.Add(), ast.Constant(1))
                self._loop(ast.Compare(index, [ast.Lt()], [limit]), body, [step])
            case ast.Continue() | ast.Break():
                destination = self._loops[-1][isinstance(node, ast.Break)]
                self._start(*self._labels(1), after_jump_to=destination)
            case ast.Return(value):
                result = self._signature.result
                operand = self._narrow(self._word(value), result) if value else "void"
                self._lines.append(f"ret {operand}")
                self._start(*self._labels(1))
            case _:
                raise self._unsupported(node)

    def _if(self, test: ast.expr, then: Callable[[], None], otherwise: Callable[[], None]) -> None:
        yes, no, end = self._labels(3)
        self._branch(test, yes, no)
        self._start(yes)
        then()
        self._start(no, after_jump_to=end)
        otherwise()
        self._start(end, after_jump_to=end)

    def _loop(self, test: ast.expr, body: list[ast.stmt], step: list[ast.stmt]) -> None:
        head, inside, latch, end = self._labels(4)
        self._start(head, after_jump_to=head)
        self._branch(test, inside, end)
        self._start(inside)
        self._loops.append((latch, end))
        self._block(body)
        self._loops.pop()
        self._start(latch, after_jump_to=latch)
        self._block(step)
        self._start(end, after_jump_to=head)

    def _branch(self, test: ast.expr, yes: str, no: str) -> None:
        match test:
            case ast.UnaryOp(ast.Not(), operand):
                self._branch(operand, no, yes)
            case ast.BoolOp(operator, [*leading, last]):
                for operand, rest in zip(leading, self._labels(len(leading)), strict=True):
                    is_and = isinstance(operator, ast.And)
                    self._branch(operand, *((rest, no) if is_and else (yes, rest)))
                    self._start(rest)
                self._branch(last, yes, no)
            case ast.Compare(first, operators, others):
                left = self._word(first)
                for comparison, other in zip(operators, others, strict=True):
                    right, (rest,) = self._word(other), self._labels(1)
                    predicate = _COMPARISONS[type(comparison)]
                    holds = self._emit(f"icmp {predicate} i64 {left.operand}, {right.operand}")
                    self._lines.append(f"br i1 {holds}, label %{rest}, label %{no}")
                    self._start(rest)
                    left = right
                self._lines.append(f"br label %{yes}")
            case _:
                self._branch(ast.Compare(test, [ast.NotEq()], [ast.Constant(0)]), yes, no)

    # Expressions.

    def _global(self, node: ast.expr) -> Any:
        """The Python object that `node` names, or None if it is a variable or not a name."""
        if isinstance(node, ast.Name) and node.id not in self._variables:
            return self._function.__globals__.get(node.id, vars(builtins).get(node.id))
        return None

    def _address(self, pointer: str, kind: Any = I64) -> _Word:
        return _Word(self._emit(f"ptrtoint ptr {pointer} to i64"), kind)

    def _word(self, node: ast.expr) -> _Word:
        match self._global(node):
            case int(constant):
                return _Word(str(int(constant)))
            case Static() as variable:
                return self._address(self._module.symbol(variable), variable.struct)
            case function if inspect.isfunction(function):
                return self._address(self._module.symbol(function))
        match node:
            case ast.Constant(int(constant)):
                return _Word(str(int(constant)))
            case ast.Attribute(owner, name):
                struct = self._word(owner)
                field = self._field(struct, name)
                is_inline = layout_of(struct.kind).fields[name].is_inline
                return self._address(*field) if is_inline else self._load(field)
            case ast.Subscript(array, index):
                first = self._word(array)
                offset = self._emit(f"mul i64 {self._word(index).operand}, {size_of(first.kind)}")
                return _Word(self._emit(f"add i64 {first.operand}, {offset}"), first.kind)
            case ast.BinOp(left, operator, right):
                a, b = self._word(left).operand, self._word(right).operand
                return _Word(self._emit(f"{_ARITHMETIC[type(operator)]} i64 {a}, {b}"))
            case ast.UnaryOp(ast.USub(), operand):
                return _Word(self._emit(f"sub i64 0, {self._word(operand).operand}"))
            case ast.UnaryOp(ast.Invert(), operand):
                return _Word(self._emit(f"xor i64 -1, {self._word(operand).operand}"))
            case ast.UnaryOp(ast.Not()) | ast.BoolOp() | ast.Compare():
                return self._word(ast.IfExp(node, ast.Constant(1), ast.Constant(0)))
            case ast.IfExp(test, then, otherwise):
                choice = ast.Name(f"choice.{next(self._numbers)}")
                self._if(
                    test,
                    lambda: self._assign(choice, self._word(then)),
                    lambda: self._assign(choice, self._word(otherwise)),
                )
                return self._word(choice)
            case ast.Call():
                return self._intrinsic(node) or self._call(node)
        return self._load(self._place(node))

    def _call(self, node: ast.Call) -> _Word:
        if function := self._global(node.func):
            callee, (parameters, result, is_variadic) = (
                self._module.symbol(function),
                signature_of(function),
            )
            kinds = list(parameters.values())
        else:
            pointer = self._word(node.func)
            (kinds, result), is_variadic = get_args(pointer.kind), False
            callee = self._narrow(pointer, pointer.kind).removeprefix("ptr ")
        prototype = ", ".join([*map(_llvm, kinds), *["..."] * is_variadic])
        kinds = [*kinds, *[I64] * (len(node.args) - len(kinds))]
        actuals = [self._narrow(self._word(a), k) for a, k in zip(node.args, kinds, strict=True)]
        call = f"call {_llvm(result)} ({prototype}) {callee}({', '.join(actuals)})"
        if result is None:
            self._lines.append(call)
            return _Word("poison")
        return self._widen(self._emit(call), result)

    def _intrinsic(self, node: ast.Call) -> _Word | None:
        """Translate a call to one of the dialect's own functions, or return None."""
        function, target = self._global(node.func), self._module.target
        match function, node.args:
            case _, [address] if is_struct(function):
                return _Word(self._word(address).operand, function)
            case builtins.min | builtins.max, [a, b]:
                operands = f"i64 {self._word(a).operand}, i64 {self._word(b).operand}"
                return _Word(self._emit(f"call i64 @llvm.s{function.__name__}.i64({operands})"))
            case dialect.size_of, [struct]:
                return _Word(str(size_of(self._global(struct))))
            case dialect.stack, [struct, *length]:
                return self._stack(self._global(struct), *map(self._word, length))
            case dialect.text, [ast.Constant(str(literal))]:
                return self._address(self._module.symbol(literal))
            case dialect.address_of, [field]:
                return self._address(self._place(field).pointer)
            case _, [field, value] if function in _ATOMICS:
                pointer, kind = self._place(field)
                operands = f"ptr {pointer}, {self._narrow(self._word(value), kind)}"
                old = self._emit(f"atomicrmw {_ATOMICS[function]} {operands} seq_cst")
                return self._widen(old, kind)
            case dialect.compare_exchange, [field, *values]:
                pointer, kind = self._place(field)
                operands = ", ".join(self._narrow(self._word(value), kind) for value in values)
                pair = self._emit(f"cmpxchg ptr {pointer}, {operands} seq_cst seq_cst")
                swapped = self._emit(f"extractvalue {{{_llvm(kind)}, i1}} {pair}, 1")
                return _Word(self._emit(f"zext i1 {swapped} to i64"))
            case dialect.bit_length, [value]:
                zeros = self._emit(
                    f"call i64 @llvm.ctlz.i64(i64 {self._word(value).operand}, i1 0)"
                )
                return _Word(self._emit(f"sub i64 64, {zeros}"))
            case dialect.pause, []:
                hint = (
                    "x86.sse2.pause()" if target.arch is TargetArch.X86 else "aarch64.hint(i32 1)"
                )
                self._lines.append(f"call void @llvm.{hint}")
                return _Word("poison")
            case dialect.va_list, [_]:
                state = self._alloca("[32 x i8], align 8")
                self._lines.append(f"call void @llvm.va_start.p0(ptr {state})")
                by_value = (target.arch, target.os) == (TargetArch.ARM, TargetOS.OSX)
                return self._load(_Place(state, I64)) if by_value else self._address(state)
            case dialect.per_os | dialect.per_arch, []:
                names = (target.os.value, target.arch.value)
                return next(self._word(k.value) for k in node.keywords if k.arg in names)
        return None

    def _stack(self, struct: type[dialect.Struct], length: _Word | None = None) -> _Word:
        _, size, alignment = layout_of(struct)
        if length:
            total = self._emit(f"mul i64 {length.operand}, {size}")
            pointer = self._emit(f"alloca i8, i64 {total}, align {alignment}")
        else:
            total, pointer = str(size), self._alloca(f"[{size} x i8], align {alignment}")
        self._lines.append(f"call void @llvm.memset.p0.i64(ptr {pointer}, i8 0, i64 {total}, i1 0)")
        return self._address(pointer, struct)
