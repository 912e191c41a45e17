"""Tools for functions that build part of a pipeline for callers that they know nothing about."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

from halide_nb.errors import user_facing
from halide_nb.ir import expr as ir
from halide_nb.ir.traversal import postorder
from halide_nb.language.caller import (
    BadIndexError,
    BadTypeError,
    describe,
    expect,
    user_facing_methods,
)
from halide_nb.language.expr import Tuple, nodes_of, wrap
from halide_nb.language.func import Func, func_for, new_record
from halide_nb.language.func_ref import FuncRef
from halide_nb.language.loop_level import LoopLevel
from halide_nb.language.nodes import Node
from halide_nb.language.records import FuncRecord, open_groups
from halide_nb.language.variables import LoopName, Var, is_pure_var, var_for
from halide_nb.program.naming import plain_name


def pure_vars_of(exprs: Iterable[Node]) -> list[ir.Var]:
    """The Vars in some expressions: first as the calls in them list their coordinates."""
    nodes = postorder(exprs)
    calls = (node for node in nodes if isinstance(node, ir.Call))
    ordered = (*postorder(arg for call in calls for arg in call.args), *nodes)
    return list(dict.fromkeys(v for v in ordered if isinstance(v, ir.Var) and is_pure_var(v)))


def _parts(value: Any) -> list[Any] | None:
    """What a tuple, list or dataclass holds, or None for a single Expr."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [getattr(value, field.name) for field in dataclasses.fields(value) if field.init]
    if isinstance(value, tuple | list | Tuple) or (isinstance(value, FuncRef) and len(value) > 1):
        return list(value)
    return None


def _leaves(value: Any) -> list[Node]:
    parts = _parts(value)
    if parts is None:
        return list(nodes_of(value))
    return [leaf for part in parts for leaf in _leaves(part)]


def _rebuilt(template: Any, leaves: Iterator[Node]) -> Any:
    """A value shaped like `template`, with the next leaves in place of its own."""
    old = _parts(template)
    if old is None:
        return wrap(next(leaves))
    parts = [_rebuilt(part, leaves) for part in old]
    if dataclasses.is_dataclass(template) and not isinstance(template, type):
        names = (field.name for field in dataclasses.fields(template) if field.init)
        return dataclasses.replace(template, **dict(zip(names, parts, strict=True)))
    if hasattr(template, "_make"):
        return template._make(parts)
    return parts if isinstance(template, list) else tuple(parts)


@user_facing
def free_vars(value: Any) -> list[Var]:
    """The Vars that an Expr, or a tuple or dataclass of Exprs, depends on.

    They come in the order in which its calls use them as coordinates, so that a Func defined as
    `f[free_vars(e)] = e` is laid out like the Funcs that it reads.

    >>> [var.name() for var in hl.free_vars(src[y, x] + 1)]
    ['y', 'x']
    """
    return list(map(var_for, pure_vars_of(_leaves(value))))


@user_facing_methods
class Lifted(Func):
    """A Func made by `lift`. Indexing it gives a value shaped like the one that was lifted."""

    _template: Any

    def __getitem__(self, index: Any) -> Any:
        return _rebuilt(self._template, iter(super().__getitem__(index)._components()))

    def here(self) -> Any:
        """The value that was lifted, now read from this Func."""
        return self[self.args()]


@user_facing
def lift(value: Any, name: str = "", vars: Sequence[Var] | None = None) -> Lifted:
    """Make an Expr, or a tuple or dataclass of Exprs, into a Func that can be scheduled.

    The Func is over `vars`, which default to the value's `free_vars`.

    >>> pair = hl.lift((src[x, y] * 2, src[x, y] + 1), "pair").compute_root()
    >>> doubled, raised = pair.here()  # in place of the two Exprs
    >>> doubled_before, _ = pair[x - 1, y]  # and at any other point
    """
    lifted = object.__new__(Lifted)
    lifted._record, lifted._template = new_record(name, "lifted"), value
    variables = free_vars(value) if vars is None else vars
    lifted[tuple(variables)] = [wrap(leaf) for leaf in _leaves(value)]
    return lifted


@user_facing_methods
class FuncGroup:
    """The Funcs that are made inside a `with` block, to schedule together.

    A later directive overrides an earlier one, as always. Iterate over it for anything else.

    >>> with hl.FuncGroup() as stages:
    ...     mirrored = hl.BoundaryConditions.mirror_image(src)
    >>> out[x, y] = mirrored[x - 1, y] + mirrored[x + 1, y]
    >>> stages.compute_at(out, y).vectorize(8)
    >>> stages["mirror_image"].compute_root()
    """

    def __init__(self, funcs: Iterable[Func] = ()) -> None:
        self._records = [expect(func, Func, "Each member of a group")._record for func in funcs]

    def __enter__(self) -> Self:
        self._token = open_groups.set((*open_groups.get(), self._records))
        return self

    def __exit__(self, *exception: object) -> None:
        open_groups.reset(self._token)

    def __iter__(self) -> Iterator[Func]:
        return (func_for(record) for record in self._records if record.function is not None)

    def __len__(self) -> int:
        return len(list(iter(self)))

    def __getitem__(self, key: str | int) -> Func:
        """A member by its name, or by its position in the order in which they were made."""
        members = list(self)
        if isinstance(key, int):
            matches = [members[key]] if -len(members) <= key < len(members) else []
        elif isinstance(key, str):
            matches = [func for func in members if plain_name(func.name()) == key]
        else:
            raise BadTypeError(f"A group is indexed by a name or a position, not {describe(key)}.")
        if len(matches) != 1:
            raise BadIndexError(f"{len(matches) or 'No'} Funcs of {self!r} match {key!r}.")
        return matches[0]

    def without(self, *funcs: Func | str) -> FuncGroup:
        """The group less these members, given as Funcs or by name."""
        left_out: set[FuncRecord] = {
            (func if isinstance(func, Func) else self[func])._record for func in funcs
        }
        return FuncGroup(func for func in self if func._record not in left_out)

    def compute_at(self, f: Func | LoopLevel, var: LoopName | None = None) -> Self:
        """`compute_at` for every member but `f` itself."""
        for func in self._others(f):
            func.compute_at(f, var)
        return self

    def store_at(self, f: Func | LoopLevel, var: LoopName | None = None) -> Self:
        """`store_at` for every member but `f` itself."""
        for func in self._others(f):
            func.store_at(f, var)
        return self

    def _others(self, place: object) -> FuncGroup:
        return self.without(place) if isinstance(place, Func) else self

    def compute_root(self) -> Self:
        """`compute_root` for every member."""
        return self.compute_at(LoopLevel.root())

    def compute_inline(self) -> Self:
        """`compute_inline` for every member."""
        return self.compute_at(LoopLevel.inlined())

    def store_root(self) -> Self:
        """`store_root` for every member."""
        return self.store_at(LoopLevel.root())

    def vectorize(self, factor: int) -> Self:
        """Vectorise the first dimension of each member, in every stage where it is a pure Var."""
        for func in self:
            function = func._record.defined()
            for index, definition in enumerate(function.definitions):
                if function.vars and definition.args[0] is function.vars[0]:
                    stage = func.update(index - 1) if index else func
                    stage.vectorize(var_for(function.vars[0]), factor)
        return self

    def __repr__(self) -> str:
        return f"<FuncGroup {[plain_name(func.name()) for func in self]}>"
