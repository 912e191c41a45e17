"""Var, RVar and RDom: the variables that definitions range over and that name loops."""

from __future__ import annotations

import re
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

from halide_nb.errors import HalideError, user_facing
from halide_nb.ir import expr as ir
from halide_nb.language import nodes
from halide_nb.language.caller import (
    BadIndexError,
    BadTypeError,
    describe,
    expect,
    user_facing_methods,
    whole_number,
)
from halide_nb.language.expr import Expr, ExprLike, Operand, node_of, region_of, wrap
from halide_nb.language.late_values import Draw
from halide_nb.language.nodes import Node
from halide_nb.language.records import DomainRecord, inputs_read_by, variables_in
from halide_nb.program.algorithm import ReductionDim
from halide_nb.program.naming import anonymous_name
from halide_nb.program.plan import OUTERMOST

PLACEHOLDER = ir.named_var("_")
_IMPLICIT_NAME = re.compile(r"_(0|[1-9][0-9]{0,3})")
_named_rvars: weakref.WeakValueDictionary[str, ir.ReductionVar] = weakref.WeakValueDictionary()


def name_or_anonymous(name: object, stem: str) -> str:
    return expect("" if name is None else name, str, "A name") or anonymous_name(stem)


def implicit_vars(count: int) -> tuple[ir.Var, ...]:
    return tuple([ir.named_var(f"_{index}") for index in range(count)])


def implicit_count(exprs: Sequence[Node]) -> int:
    """How many of _0, _1, ... a left-hand side needs in order to cover these expressions."""
    indices = (var_for(var).implicit_index() for var in variables_in(exprs) if is_pure_var(var))
    return max(indices, default=-1) + 1


def is_pure_var(node: Node) -> bool:
    return isinstance(node, ir.NamedVar)


@user_facing_methods
class Var(Operand):
    """An int32 coordinate that a Func is defined over, and the name of its loop.

    Two Vars with the same name are the same variable.
    """

    __slots__ = ("_node",)
    _node: ir.Var

    def __init__(self, name: str = "") -> None:
        self._node = ir.named_var(name_or_anonymous(name, "v"))

    def name(self) -> str:
        """This variable's name."""
        return self._node.name

    def same_as(self, other: Var) -> bool:
        """Whether two Vars are one variable. `==` would build a comparison."""
        return self._node is expect(other, Var, "The other Var")._node

    def is_implicit(self) -> bool:
        """Whether this is one of `_0`, `_1`, ..., which the placeholder `_` expands to."""
        return self.implicit_index() >= 0

    def implicit_index(self) -> int:
        """n for the implicit variable `_n`, and -1 for any other."""
        return int(self.name()[1:]) if _IMPLICIT_NAME.fullmatch(self.name()) else -1

    def is_placeholder(self) -> bool:
        """Whether this is `_`, which stands for as many coordinates as a call lacks."""
        return self._node is PLACEHOLDER

    @staticmethod
    def implicit(index: int) -> Var:
        """The implicit variable `_index`."""
        return Var(f"_{whole_number(index, 'An index')}")

    @staticmethod
    def outermost() -> Var:
        """The place around all of a stage's loops, for `compute_at` and `store_at`."""
        return var_for(OUTERMOST)

    def __str__(self) -> str:
        return self.name()

    def __repr__(self) -> str:
        return f"<Var {self.name()!r}>"


def var_for(node: ir.Var) -> Var:
    var = object.__new__(Var)
    var._node = node
    return var


@user_facing
def vars(names: str) -> tuple[Var, ...]:
    """`x, y = vars("x y")` makes a Var for each word."""
    return tuple(map(Var, expect(names, str, "The names").split()))


@user_facing_methods
class RVar(Operand):
    """One dimension of an RDom, or, as `RVar("name")`, a name for a part of one that is split."""

    __slots__ = ("_dim", "_node")
    _node: ir.Var
    _dim: ReductionDim | None

    def __init__(self, name: str | RDom = "") -> None:
        if isinstance(name, RDom):
            self._node, self._dim = name._node, name._domain.dims[0]
        else:
            name = name_or_anonymous(name, "r")
            self._node = _named_rvars.setdefault(name, ir.ReductionVar(name))
            self._dim = None

    def name(self) -> str:
        """This variable's name."""
        return self._node.name

    def min(self) -> Expr:
        """Its first value, or an undefined Expr if it only names a loop."""
        return wrap(self._dim.min) if self._dim else Expr()

    def extent(self) -> Expr:
        """How many values it takes, or an undefined Expr if it only names a loop."""
        return wrap(self._dim.extent) if self._dim else Expr()

    def __repr__(self) -> str:
        bounds = f" min={self._dim.min} extent={self._dim.extent}" if self._dim else ""
        return f"<RVar {self.name()!r}{bounds}>"


def rvar_for(dim: ReductionDim) -> RVar:
    rvar = object.__new__(RVar)
    rvar._node, rvar._dim = dim.var, dim
    return rvar


def _check_bound(bound: Node, name: str) -> None:
    for var in bound.free:
        if isinstance(var, ir.NamedVar | ir.ReductionVar | Draw):
            raise HalideError(
                f"The bounds of RDom {name} cannot depend on {var.name}. "
                "Use bounds that cover every case, and narrow them with `where`."
            )
    inputs_read_by(bound, f"The bounds of RDom {name}")


def new_domain(name: str, region: Sequence[tuple[Node, Node]]) -> DomainRecord:
    """An RDom with new variables over these (min, extent) pairs."""
    record = DomainRecord(name_or_anonymous(name, "r"), ())
    for index, (first, extent) in enumerate(region):
        _check_bound(first, record.name)
        _check_bound(extent, record.name)
        var = ir.ReductionVar(f"{record.name}.{'xyzw'[index] if index < 4 else index}")
        var.owner = record
        record.dims += (ReductionDim(var, first, extent),)
    return record


def _dimension(index: int) -> property:
    def get(self: RDom) -> RVar:
        return self[index]

    return property(user_facing(get), doc=f"Dimension {index} of this domain.")


@user_facing_methods
class RDom(Operand):
    """A box of points that an update definition visits in order, first dimension innermost.

    `RDom([(min, extent), ...], "r")` gives the bounds, and `RDom(image)` covers a Buffer or an
    ImageParam. `r.x`, `r.y`, ... are its variables; with one dimension, `r` itself will do.

    >>> counts, pixel = hl.Func("counts"), hl.RDom(src, "pixel")
    >>> counts[x] = 0
    >>> counts[hl.u8_sat(src[pixel.x, pixel.y] * 255)] += 1
    """

    __slots__ = ("_record",)
    __array_ufunc__ = None  # or NumPy would take it for a sequence, in `scalar * r`
    x, y, z, w = map(_dimension, range(4))

    def __init__(self, region: Any = None, name: str = "") -> None:
        self._record: DomainRecord | None = None
        if region is None:
            return
        if hasattr(region, "dim"):
            sides = map(region.dim, range(region.dimensions()))
            name = name or f"{region.name()}_domain"
            region = [(side.min(), side.extent()) for side in sides]
        self._record = new_domain(name, region_of(region, "An RDom's region"))

    @property
    def _domain(self) -> DomainRecord:
        if self._record is None:
            raise HalideError("An RDom() with no region cannot be used.")
        return self._record

    @property
    def _node(self) -> ir.Var:
        name, dims = self._domain.name, self._domain.dims
        if len(dims) != 1:
            raise HalideError(f"RDom {name} has {len(dims)} dimensions. Use one, such as {name}.x.")
        return dims[0].var

    def defined(self) -> bool:
        """False only for `RDom()`."""
        return self._record is not None

    def same_as(self, other: RDom) -> bool:
        """Whether two handles are for one domain."""
        return self._record is expect(other, RDom, "The other RDom")._record

    def dimensions(self) -> int:
        """How many variables it has."""
        return len(self._domain.dims)

    def domain(self) -> tuple[RVar, ...]:
        """Its variables, innermost first."""
        return tuple(map(rvar_for, self._domain.dims))

    def where(self, predicate: ExprLike) -> None:
        """Leave out the points at which `predicate` is false. Several conditions must all hold.

        It may use Params, Funcs and the update's pure Vars. Call it before the RDom is used.

        >>> disc = hl.RDom([(-3, 7), (-3, 7)])
        >>> disc.where(disc.x * disc.x + disc.y * disc.y <= 9)
        >>> hl.evaluate(hl.sum(disc, 1))
        29
        """
        domain = self._domain
        if domain.is_frozen:
            raise HalideError(
                f"RDom {domain.name} cannot be narrowed, because a definition has already used it."
            )
        node = nodes.boolean(node_of(predicate), "The condition of where")
        is_first = domain.predicate is ir.TRUE
        domain.predicate = node if is_first else nodes.bit_and(domain.predicate, node)

    def __len__(self) -> int:
        return self.dimensions()

    def __iter__(self) -> Iterator[RVar]:
        return iter(self.domain())

    def __getitem__(self, index: int) -> RVar:
        if not 0 <= whole_number(index, "An RDom's index") < len(self):
            raise BadIndexError(
                f"RDom {self._domain.name} has {len(self)} dimensions, so none is number {index}."
            )
        return rvar_for(self._domain.dims[index])

    def __repr__(self) -> str:
        if self._record is None:
            return "<undefined RDom>"
        region = ", ".join(f"({dim.min}, {dim.extent})" for dim in self._record.dims)
        predicate = self._record.predicate
        where = "" if predicate is ir.TRUE else f" where {nodes.show(predicate)}"
        return f"<RDom {self._record.name!r} [{region}]{where}>"


def rdom_for(record: DomainRecord) -> RDom:
    rdom = RDom()
    rdom._record = record
    return rdom


@user_facing_methods
class VarOrRVar:
    """The name of a loop of either kind. Directives also take a Var, an RVar or an RDom."""

    def __init__(self, loop: str | Var | RVar | RDom, is_rvar: bool = False) -> None:
        if isinstance(loop, str):
            loop = RVar(loop) if is_rvar else Var(loop)
        self._loop = loop_var(loop)
        self.is_rvar = not isinstance(loop, Var)
        self.var = loop if isinstance(loop, Var) else Var()
        self.rvar = RVar(loop) if isinstance(loop, RDom) else loop if self.is_rvar else RVar()

    def name(self) -> str:
        """The loop's name."""
        return self._loop.name


LoopName = Var | RVar | RDom | VarOrRVar


def loop_var(loop: object) -> ir.Var:
    """The variable that a directive's argument names."""
    if isinstance(loop, Var | RVar | RDom):
        return loop._node
    if isinstance(loop, VarOrRVar):
        return loop._loop
    raise BadTypeError(f"A loop is named by a Var or an RVar, not by {describe(loop)}.")


def loop_vars(loops: Sequence[object]) -> tuple[ir.Var, ...]:
    """Loops that were given one by one, or as a single list."""
    if len(loops) == 1 and isinstance(loops[0], Sequence) and not isinstance(loops[0], str):
        loops = loops[0]
    return tuple(map(loop_var, loops))
