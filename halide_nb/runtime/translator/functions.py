"""Translate one function: its statements and expressions."""

from __future__ import annotations

import ast
import builtins
import inspect
from collections.abc import Callable
from typing import Any, get_args

from halide_nb.errors import InternalError
from halide_nb.runtime.native import dialect
from halide_nb.runtime.native.dialect import I64, Static
from halide_nb.runtime.translator.intrinsics import translate_intrinsic, words_of
from halide_nb.runtime.translator.module import Function, Module, signature_of
from halide_nb.runtime.translator.writer import NOTHING, Place, Word, Writer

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


class Body(Writer):
    def __init__(self, module: Module, function: Function) -> None:
        super().__init__(module.target.bits)
        self.module = module
        self._function = function
        self._signature = signature_of(function)
        self._variables: dict[str, Place] = {}
        self._loops: list[tuple[str, str]] = []  # where `continue` and `break` go

    def translate(self) -> str:
        parameters, result, variadic = self._signature
        formals = [f"{self.llvm(kind)} %{name}" for name, kind in parameters.items()]
        listed = ", ".join([*formals, "..."] if variadic else formals)
        symbol = self.module.symbol(self._function)
        prototype = f"{self.extension(result)}{self.llvm(result)} {symbol}({listed})"
        if not (statements := self.module.statements(self._function)):
            return f"declare {prototype}"
        for name, kind in parameters.items():
            self._assign(ast.Name(name), self.widen(f"%{name}", kind))
        self._block(statements)
        self.lines.append("ret void" if result is None else "unreachable")
        heading = self.module.heading(self._function, prototype)
        return "\n".join([f"{heading} {{", *self.allocas, *self.lines, "}"])

    def _unsupported(self, node: ast.stmt | ast.expr) -> InternalError:
        where = f"{self._function.__code__.co_filename}:{node.lineno}"
        return InternalError(f"{where}: the native dialect lacks `{ast.unparse(node)}`")

    # Variables and fields.

    def place(self, node: ast.expr) -> Place:
        match node:
            case ast.Name(name) if name in self._variables:
                return self._variables[name]
            case ast.Attribute(owner, name):
                return self.field(self.word(owner), name)
        raise self._unsupported(node)

    def _assign(self, target: ast.expr, word: Word) -> None:
        if isinstance(target, ast.Name) and target.id not in self._variables:
            is_typed_address = self.llvm(word.kind) == "ptr" and word.kind != dialect.Ptr
            kind = word.kind if is_typed_address else I64
            self._variables[target.id] = Place(self.alloca(self.llvm(kind)), kind)
        self.store(self.place(target), word)

    # Statements.

    def _block(self, statements: list[ast.stmt]) -> None:
        for index, statement in enumerate(statements):
            if isinstance(statement, ast.If) and (holds := self._known(statement.test)) is not None:
                chosen = statement.body if holds else statement.orelse
                self._block([*chosen, *statements[index + 1 :]])
                return
            self._statement(statement)
            if isinstance(statement, ast.Return):
                return

    def _known(self, test: ast.expr) -> bool | None:
        """The value of a test of the target. What it rules out is not compiled."""
        match test:
            case ast.UnaryOp(ast.Not(), operand) if (holds := self._known(operand)) is not None:
                return not holds
            case ast.Call(function, words) if self.named(function) is dialect.target_is:
                return any(ast.literal_eval(w) in words_of(self.module.target) for w in words)
        return None

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Expr(value):
                self.word(value)
            case ast.Assign([target], value):
                self._assign(target, self.word(value))
            case ast.AugAssign(target, operator, value):
                self._assign(target, self.word(ast.BinOp(target, operator, value)))
            case ast.If(test, then, otherwise):
                self._if(test, lambda: self._block(then), lambda: self._block(otherwise))
            case ast.While(test, body, []):
                self._loop(test, body, step=[])
            case ast.For(ast.Name() as index, ast.Call(ast.Name("range"), [stop]), body, []):
                limit = ast.Name(f"stop.{next(self.numbers)}")
                self._assign(limit, self.word(stop))
                self._assign(index, Word("0"))
                step = ast.AugAssign(index, ast.Add(), ast.Constant(1))
                self._loop(ast.Compare(index, [ast.Lt()], [limit]), body, [step])
            case ast.Continue() | ast.Break():
                destination = self._loops[-1][isinstance(node, ast.Break)]
                self.start(*self.labels(1), after_jump_to=destination)
            case ast.Return(value):
                result = self._signature.result
                operand = self.typed(self.word(value), result) if value else "void"
                self.lines.append(f"ret {operand}")
                self.start(*self.labels(1))
            case _:
                raise self._unsupported(node)

    def _if(self, test: ast.expr, then: Callable[[], None], otherwise: Callable[[], None]) -> None:
        yes, no, end = self.labels(3)
        self._branch(test, yes, no)
        self.start(yes)
        then()
        self.start(no, after_jump_to=end)
        otherwise()
        self.start(end, after_jump_to=end)

    def _loop(self, test: ast.expr, body: list[ast.stmt], step: list[ast.stmt]) -> None:
        head, inside, latch, end = self.labels(4)
        self.start(head, after_jump_to=head)
        self._branch(test, inside, end)
        self.start(inside)
        self._loops.append((latch, end))
        self._block(body)
        self._loops.pop()
        self.start(latch, after_jump_to=latch)
        self._block(step)
        self.start(end, after_jump_to=head)

    def _branch(self, test: ast.expr, yes: str, no: str) -> None:
        match test:
            case ast.UnaryOp(ast.Not(), operand):
                self._branch(operand, no, yes)
            case ast.BoolOp(operator, [*leading, last]):
                for operand, rest in zip(leading, self.labels(len(leading)), strict=True):
                    is_and = isinstance(operator, ast.And)
                    self._branch(operand, *((rest, no) if is_and else (yes, rest)))
                    self.start(rest)
                self._branch(last, yes, no)
            case ast.Compare(first, operators, others):
                left = self.word(first)
                for comparison, other in zip(operators, others, strict=True):
                    right, (rest,) = self.word(other), self.labels(1)
                    predicate = _COMPARISONS[type(comparison)]
                    holds = self.emit(f"icmp {predicate} i64 {left.operand}, {right.operand}")
                    self.lines.append(f"br i1 {holds}, label %{rest}, label %{no}")
                    self.start(rest)
                    left = right
                self.lines.append(f"br label %{yes}")
            case _:
                self._branch(ast.Compare(test, [ast.NotEq()], [ast.Constant(0)]), yes, no)

    # Expressions.

    def named(self, node: ast.expr) -> Any:
        """The Python object that `node` names, or None if it is a variable or not a name."""
        if isinstance(node, ast.Name) and node.id not in self._variables:
            return self._function.__globals__.get(node.id, vars(builtins).get(node.id))
        return None

    def word(self, node: ast.expr) -> Word:
        match self.named(node):
            case int(constant):
                return Word(str(int(constant)))
            case Static() as variable:
                return self.address(self.module.symbol(variable), variable.struct)
            case function if inspect.isfunction(function):
                return self.address(self.module.symbol(function))
        match node:
            case ast.Constant(int(constant)):
                return Word(str(int(constant)))
            case ast.Attribute(owner, name):
                struct = self.word(owner)
                field = self.field(struct, name)
                is_inline = self.layout(struct.kind).fields[name].is_inline
                return self.address(*field) if is_inline else self.load(field)
            case ast.Subscript(table, index) if isinstance(items := self.named(table), tuple):
                kind = dialect.Ptr if isinstance(items[0], str) else I64
                operands = f"ptr {self.module.symbol(items)}, i64 {self.word(index).operand}"
                item = self.emit(f"getelementptr {self.llvm(kind)}, {operands}")
                return self.load(Place(item, kind))
            case ast.Subscript(array, index):
                first = self.word(array)
                size = self.layout(first.kind).size
                offset = self.emit(f"mul i64 {self.word(index).operand}, {size}")
                return Word(self.emit(f"add i64 {first.operand}, {offset}"), first.kind)
            case ast.BinOp(left, operator, right):
                a, b = self.word(left).operand, self.word(right).operand
                return Word(self.emit(f"{_ARITHMETIC[type(operator)]} i64 {a}, {b}"))
            case ast.UnaryOp(ast.USub(), operand):
                return Word(self.emit(f"sub i64 0, {self.word(operand).operand}"))
            case ast.UnaryOp(ast.Invert(), operand):
                return Word(self.emit(f"xor i64 -1, {self.word(operand).operand}"))
            case ast.UnaryOp(ast.Not()) | ast.BoolOp() | ast.Compare():
                return self.word(ast.IfExp(node, ast.Constant(1), ast.Constant(0)))
            case ast.IfExp(test, then, otherwise):
                choice = ast.Name(f"choice.{next(self.numbers)}")
                self._if(
                    test,
                    lambda: self._assign(choice, self.word(then)),
                    lambda: self._assign(choice, self.word(otherwise)),
                )
                return self.word(choice)
            case ast.Call():
                return translate_intrinsic(self, node) or self._call(node)
        return self.load(self.place(node))

    def _call(self, node: ast.Call) -> Word:
        if function := self.named(node.func):
            callee = self.module.symbol(function)
            parameters, result, variadic = signature_of(function)
            kinds = list(parameters.values())
        else:
            pointer = self.word(node.func)
            (kinds, result), variadic = get_args(pointer.kind), None
            callee = self.narrow(pointer, pointer.kind)
        prototype = ", ".join([*map(self.llvm, kinds), *["..."] * bool(variadic)])
        kinds = [*kinds, *[variadic] * (len(node.args) - len(kinds))]
        actuals = ", ".join(self._argument(a, k) for a, k in zip(node.args, kinds, strict=True))
        call = f"call {self.llvm(result)} ({prototype}) {callee}({actuals})"
        if result is None:
            self.lines.append(call)
            return NOTHING
        return self.widen(self.emit(call), result)

    def _argument(self, node: ast.expr, kind: Any) -> str:
        match node:
            case ast.Call(function, [own_kind, value]) if self.named(function) is dialect.passed_as:
                node, kind = value, self.named(own_kind)
        return f"{self.llvm(kind)} {self.extension(kind)}{self.narrow(self.word(node), kind)}"
