"""Pickle values that hold expressions, however deep the expressions are.

Pickle recurses once for each level of an object that it has not met. So an expression is written
after a flat list of its nodes, operands first. Funcs, Params and Vars keep their identity within
one call of `dumps`, so send together the things that refer to each other.
"""

from __future__ import annotations

import io
import pickle
from collections.abc import Sequence
from typing import Any

from halide_nb.ir.expr import Expr
from halide_nb.ir.traversal import postorder
from halide_nb.program.plan import OUTERMOST


def dumps(value: object, known: Sequence[object] = ()) -> bytes:
    """The bytes of anything picklable, such as an Algorithm with its Schedule and inputs.

    What is `known` goes by its position, and `loads` takes its counterpart from there.
    """
    file = io.BytesIO()
    _Pickler(file, known).dump(value)
    return file.getvalue()


def loads(data: bytes, known: Sequence[object] = ()) -> Any:
    """The value that `dumps` was given. As with any pickle, the bytes must be trusted."""
    return _Unpickler(io.BytesIO(data), known).load()


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, known: Sequence[object]) -> None:
        super().__init__(file)
        self._known = known

    def persistent_load(self, pid: int) -> object:
        return self._known[pid]


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, known: Sequence[object]) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.listed: set[Expr] = set()
        self._positions = {id(it): position for position, it in enumerate(known)}

    def persistent_id(self, obj: object) -> int | None:
        return self._positions.get(id(obj))

    def reducer_override(self, obj: object) -> Any:
        if obj is OUTERMOST:
            return _outermost, ()
        if not isinstance(obj, Expr) or obj in self.listed:
            return NotImplemented
        *beneath, _ = postorder([obj], self.listed)
        self.listed.update(beneath)
        self.listed.add(obj)
        return _after, (beneath, *obj.__reduce__())


def _outermost() -> Expr:
    return OUTERMOST


def _after(_beneath: list[Expr], make: Any, arguments: tuple[object, ...]) -> Any:
    return make(*arguments)
