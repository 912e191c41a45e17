"""Finds the parts of a schedule's text that a slider or a menu can rewrite.

The text stays the whole truth: a control is only a span of it, and the things that could go there.
"""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from halide_nb.errors import HalideError
from halide_nb.explorer.cell import Cell
from halide_nb.ir.expr import Array
from halide_nb.language.func import Func
from halide_nb.language.snapshot import identity_of
from halide_nb.program import resolve
from halide_nb.program import schedule as d
from halide_nb.program.algorithm import Algorithm
from halide_nb.program.naming import Names
from halide_nb.target import Target

_TAKE_FACTORS = frozenset({"split", "tile", "gpu_tile", "vectorize", "unroll", "parallel"})
_PLACE = frozenset({"compute_at", "compute_root", "store_at", "store_root"})
_FACTORS = tuple(1 << power for power in range(10))
_MOST_COPIES = {"vectorize": 128, "unroll": 32}  # beyond these, a slider only makes a long wait


@dataclass(frozen=True)
class Control:
    """`text[start:end]` is a factor, or a call such as `compute_at(out, y)`."""

    kind: Literal["factor", "site"]
    label: str
    start: int
    end: int
    choices: tuple[int, ...] = ()


def find_controls(text: str) -> list[Control]:
    """In the order of the text. There are none if it is not Python."""
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError):
        return []
    return sorted(_Finder(text).controls(tree), key=lambda control: control.start)


def rewritten(text: str, replacements: Mapping[Control, object]) -> str:
    for control in sorted(replacements, key=lambda control: -control.start):
        text = f"{text[: control.start]}{replacements[control]}{text[control.end :]}"
    return text


class _Finder:
    def __init__(self, text: str) -> None:
        self._lines = text.encode().splitlines(keepends=True)
        self._widths = set(re.findall(r"(\w+) = \S*natural_vector_size\(", text))

    def controls(self, tree: ast.Module) -> Iterator[Control]:
        numbers = dict(_named_numbers(tree))
        for node in ast.walk(tree):
            if isinstance(node, ast.Call) and isinstance(method := node.func, ast.Attribute):
                if method.attr in _PLACE:
                    start = self._span(method)[1] - len(method.attr)
                    label = f"{_subject(method)}.{method.attr.partition('_')[0]}"
                    yield Control("site", label, start, self._span(node)[1])
                elif method.attr in _TAKE_FACTORS:
                    yield from self._factors(node, method, numbers)

    def _factors(
        self, call: ast.Call, method: ast.Attribute, numbers: dict[str, ast.expr]
    ) -> Iterator[Control]:
        arguments = _flattened([*call.args, *(keyword.value for keyword in call.keywords)])
        factors = [a for a in arguments if self._is_size(a) or ast.unparse(a) in numbers]
        for loop, factor in zip(arguments, factors, strict=False):
            label = f"{_subject(method)}.{method.attr}({ast.unparse(loop)})"
            if isinstance(factor, ast.Name):
                label, factor = factor.id, numbers.pop(factor.id, factor)
            if value := _integer(factor):
                most = _MOST_COPIES.get(method.attr, _FACTORS[-1])
                choices = sorted({value, *(choice for choice in _FACTORS if choice <= most)})
                yield Control("factor", label, *self._span(factor), tuple(choices))

    def _is_size(self, node: ast.expr) -> bool:
        """A size that has no slider still takes the place of one loop's."""
        is_width = isinstance(node, ast.Name) and node.id in self._widths
        return is_width or isinstance(node, ast.BinOp) or bool(_integer(node))

    def _span(self, node: ast.expr) -> tuple[int, int]:
        def offset(line: int, column: int) -> int:  # the tree counts bytes
            return len(
                b"".join([*self._lines[: line - 1], self._lines[line - 1][:column]]).decode()
            )

        end = offset(node.end_lineno or 0, node.end_col_offset or 0)
        return offset(node.lineno, node.col_offset), end


def _integer(node: ast.expr) -> int | None:
    return node.value if isinstance(node, ast.Constant) and type(node.value) is int else None


def _flattened(nodes: Sequence[ast.expr]) -> list[ast.expr]:
    return [it for n in nodes for it in (n.elts if isinstance(n, ast.List | ast.Tuple) else [n])]


def _named_numbers(tree: ast.Module) -> Iterator[tuple[str, ast.expr]]:
    for node in tree.body:
        if isinstance(node, ast.Assign):
            for name, value in zip(
                _flattened(node.targets), _flattened([node.value]), strict=False
            ):
                if isinstance(name, ast.Name) and _integer(value):
                    yield name.id, value


def _subject(node: ast.expr) -> str:
    """The name that a chain of calls starts from."""
    while isinstance(node, ast.Attribute | ast.Call):
        node = node.value if isinstance(node, ast.Attribute) else node.func
    return ast.unparse(node)


def legal_sites(text: str, index: int, algorithm: Algorithm, target: Target) -> list[str]:
    """The calls that could replace a site control, and leave the whole schedule legal."""
    control = find_controls(text)[index]
    verb, line = control.label.rpartition(".")[2], text.count("\n", 0, control.start) + 1
    schedule, scope = Cell(text).run(algorithm, target)
    funcs = {identity_of(it): name for name, it in reversed(scope.items()) if isinstance(it, Func)}
    names = Names(algorithm, schedule)
    calls: dict[str, None] = {}
    for level in _candidate_levels(verb, line, algorithm, schedule):
        if level is d.Place.ROOT:
            calls[f"{verb}_root()"] = None
        elif isinstance(level, d.Site) and level.func in funcs:
            calls[f"{verb}_at({funcs[level.func]}, {names[level.var]})"] = None
    return [it for it in calls if _is_legal(rewritten(text, {control: it}), algorithm, target)]


def _candidate_levels(
    verb: str, line: int, algorithm: Algorithm, schedule: d.Schedule
) -> Iterator[d.Level]:
    kind = d.ComputeAt if verb == "compute" else d.StoreAt
    placed: list[Array] = [
        it.func
        for it in schedule.directives
        if isinstance(it, kind) and it.source and it.source.line == line
    ]
    for func in placed:
        sites = resolve.legal_sites(algorithm, schedule, func)
        yield from sites.compute if verb == "compute" else sites.store


def _is_legal(text: str, algorithm: Algorithm, target: Target) -> bool:
    try:
        resolve.resolve(algorithm, Cell(text).run(algorithm, target)[0])
    except HalideError:
        return False
    return True
