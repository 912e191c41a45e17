"""The text of a schedule, and the scope in which it runs.

The pipeline's parts are in scope by name, with `hl` and `target`. Any other name that is merely
passed along is a new loop. One that is used as an object or a function must be a mistake.
"""

import ast
import builtins
import difflib
import linecache
import sys
import traceback
from collections.abc import Iterable, Mapping

from halide_nb.errors import HalideError, InternalError, ScheduleError
from halide_nb.ir.origin import Source
from halide_nb.language.handles import handles
from halide_nb.language.variables import Var
from halide_nb.program.algorithm import Algorithm
from halide_nb.program.diagnostics import refusal
from halide_nb.program.schedule import Schedule
from halide_nb.target import Target

FILE = "<schedule>"


def read_schedule(
    text: str,
    algorithm: Algorithm,
    target: Target,
    *,
    first_line: int = 1,
    as_written: bool = False,
) -> tuple[Schedule, dict[str, object]]:
    """The schedule, and the names that the text left. Any failure is a ScheduleError."""
    fresh = handles(algorithm)
    scope = _execute(_parse(text, first_line), fresh.namespace, target)
    return fresh.schedule(target, as_written=as_written), scope


def _execute(tree: ast.Module, parts: Mapping[str, object], target: Target) -> dict[str, object]:
    _refuse_changes_to_the_algorithm(tree, parts)
    scope = {"hl": sys.modules["halide_nb"], "target": Target(target), **parts}
    unknown = [name for name in free_names(tree) if name.id not in scope]
    objects = {_object_of(node) for node in ast.walk(tree)}
    for name in unknown:
        if name in objects:
            hint = suggestion(name.id, scope) or f" It has {', '.join(parts)}."
            raise _refusal(f"The pipeline has nothing called {name.id}.{hint}", name.lineno)
    variables = scope | {name.id: Var(name.id) for name in unknown}
    try:
        exec(compile(tree, FILE, "exec"), variables)
    except (ScheduleError, InternalError):
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        line = next((f.lineno for f in reversed(frames) if f.filename == FILE), None)
        kind = "" if isinstance(error, HalideError) else f"{type(error).__name__}: "
        reason = f"{kind}{error}"
        for loop in dict.fromkeys(name.id for name in unknown if name.lineno == line):
            if hint := suggestion(loop, scope):
                reason += f"\n  {loop} was taken for a new loop.{hint}"
        raise _refusal(reason, line) from None
    return variables


def quotable(text: str, first_line: int) -> str:
    """The text, moved down to its first line. From now on, errors can quote its lines."""
    padded = "\n" * (first_line - 1) + text
    linecache.cache[FILE] = (len(padded), None, padded.splitlines(keepends=True), FILE)
    return padded


def _parse(text: str, first_line: int) -> ast.Module:
    try:
        return ast.parse(quotable(text, first_line), FILE)
    except SyntaxError as error:
        raise _refusal(f"The schedule is not Python: {error.msg}.", error.lineno) from None


def free_names(tree: ast.AST) -> list[ast.Name]:
    """The uses of names that the text does not define and that are not built in."""
    defined = set(vars(builtins))
    used = []
    for node in ast.walk(tree):
        match node:
            case ast.Name(ctx=ast.Load()):
                used.append(node)
            case (
                ast.Name(id=name)
                | ast.arg(arg=name)
                | ast.FunctionDef(name=name)
                | ast.ClassDef(name=name)
                | ast.alias(asname=str(name))
                | ast.alias(name=name)
            ):
                defined.add(name.partition(".")[0])
    return [node for node in used if node.id not in defined]


def _refuse_changes_to_the_algorithm(tree: ast.AST, parts: Mapping[str, object]) -> None:
    for node in ast.walk(tree):
        match node:
            case ast.Subscript(ctx=ast.Store(), value=ast.Name(id=name)) if name in parts:
                reason = f"A schedule cannot define {name}. Change the algorithm, and explore that."
                raise _refusal(reason, node.lineno)
            case ast.Attribute(attr="set" | "reset", value=ast.Name(id=name)) if name in parts:
                reason = f"A schedule cannot set {name}. Pass its value in explore's inputs."
                raise _refusal(reason, node.lineno)


def _object_of(node: ast.AST) -> ast.AST | None:
    match node:
        case ast.Attribute(value=found) | ast.Subscript(value=found) | ast.Call(func=found):
            return found
    return None


def suggestion(name: str, known: Iterable[str]) -> str:
    nearest = difflib.get_close_matches(name, known, n=1, cutoff=0.7)
    return f" Did you mean {nearest[0]}?" if nearest else ""


def _refusal(reason: str, line: int | None) -> ScheduleError:
    return refusal(reason, Source(FILE, line) if line else None)
