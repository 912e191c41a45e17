"""Give a loop a steady state in which its clamps, boundary selects and tail guards are gone.

    for x in [0, w]:                            for x in [0, w] steady in [1, w]:
        f[x] = src[max(likely(x - 1), 0)]   =>      f[x] = src[x - 1]
                                                elsewhere:
                                                    f[x] = src[max(x - 1, 0)]

`likely` marks the side that the steady state takes. The start and the end of the loop share one
copy of the general body. By default a loop takes on only the choices that no loop inside it holds,
unless all of those are short: a small window, or the one new point of a sliding one.
Runs before unrolling and vectorization, and so asks that a choice go the same way in every lane,
and in every thread of a GPU block.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from halide_nb.algebra import simplify as s
from halide_nb.algebra.facts import Facts
from halide_nb.algebra.intervals import Bounds, Span
from halide_nb.algebra.linear import without_constant
from halide_nb.algebra.solve import Solution, as_at_most_zero, solve
from halide_nb.ir import stmt as st
from halide_nb.ir.expr import FALSE, HAS_LIKELY, TRUE, ZERO, Apply, Const, Expr, Linear, Var
from halide_nb.ir.kinds import LoopKind, Partition
from halide_nb.ir.ops import Op
from halide_nb.ir.traversal import rewrite
from halide_nb.ir.types import I32
from halide_nb.lowering.devices.grid import has_gpu_loops, is_thread_loop, may_need_barriers
from halide_nb.lowering.guards import has_productions, without_likely
from halide_nb.lowering.options import Options
from halide_nb.lowering.substitution import substitute

_IN_LANES = (LoopKind.Vectorized, LoopKind.Unrolled, LoopKind.GPUThread, LoopKind.GPULane)
_SHORT_LOOP = 8


def partition_loops(body: st.Body, options: Options) -> st.Body:
    return _Stripper().body(_visit(body, {}, True))


def _visit(body: st.Body, lanes: dict[Var, Span], absorbs: bool) -> st.Body:
    result = []
    for stmt in body:
        if not isinstance(stmt, st.For):
            visit = _visit_kernel if isinstance(stmt, st.Kernel) else _visit
            result.append(stmt.map(st.unchanged, partial(visit, lanes=lanes, absorbs=absorbs)))
        elif stmt.kind in _IN_LANES:
            inner = _visit(stmt.body, lanes | {stmt.var: Span(stmt.min, stmt.max)}, absorbs)
            result.append(replace(stmt, body=inner))
        elif stmt.partition is Partition.Never:
            result.append(replace(stmt, body=_visit(stmt.body, lanes, absorbs)))
        else:
            result.append(_partition(stmt, lanes, absorbs))
    return tuple(result)


def _visit_kernel(body: st.Body, lanes: dict[Var, Span], absorbs: bool) -> st.Body:
    """Each nest of thread loops chooses for the whole block, so that no barrier is copied."""
    result: list[st.Stmt] = []
    for stmt in body:
        if not has_gpu_loops(stmt):
            result += _visit((stmt,), lanes, absorbs)
        elif is_thread_loop(stmt) and not may_need_barriers(stmt):
            assert isinstance(stmt, st.For)
            once = replace(stmt, var=Var("once", I32, (0, 0)), min=ZERO, max=ZERO, body=(stmt,))
            if stmt.partition is Partition.Never:
                result += _visit((stmt,), lanes, absorbs)
            else:
                (body,) = _partition(replace(once, kind=LoopKind.Parallel), lanes, absorbs).bodies()
                result += body
        else:
            inside = lanes
            if isinstance(stmt, st.For) and stmt.kind in _IN_LANES:
                inside = lanes | {stmt.var: Span(stmt.min, stmt.max)}
            result.append(
                stmt.map(st.unchanged, partial(_visit_kernel, lanes=inside, absorbs=absorbs))
            )
    return tuple(result)


def _partition(loop: st.For, lanes: dict[Var, Span], absorbs: bool) -> st.Stmt:
    """Only one loop of a nest `absorbs` short ones, so that the copies do not multiply."""
    inner = [
        stmt
        for stmt in st.walk(loop.body)
        if isinstance(stmt, st.For) and stmt.kind not in _IN_LANES
    ]
    is_absorbing = absorbs and all(map(_is_short, inner))
    solver = _Solver(loop, lanes, loop.partition is Partition.Always or is_absorbing)
    steady = solver.body(loop.body)
    solution = solver.solution()
    if solution is None:
        return replace(loop, body=_visit(loop.body, lanes, absorbs))
    low, high = solution.within(Span(loop.min, loop.max))
    if has_productions(steady):
        steady = substitute(steady, solver.facts.apply)
    steady, general = (
        _visit(body, lanes, absorbs and not is_absorbing) for body in (steady, loop.body)
    )
    if low is loop.min and high is loop.max and solution.provided is TRUE:
        return replace(loop, body=steady)
    if low is loop.min and high is loop.max and loop.kind is LoopKind.Serial:
        # Two plain loops, so that the steady one can keep its sums in registers.
        then, otherwise = ((replace(loop, body=body),) for body in (steady, general))
        return st.If(loop.origin, solution.provided, then, otherwise)
    if loop.kind is LoopKind.Parallel:
        is_steady = s.all_of((solution.provided, s.le(low, loop.var), s.le(loop.var, high)))
        return replace(loop, body=(st.If(loop.origin, is_steady, steady, general),))
    high = s.select(solution.provided, high, s.sub(low, 1))
    return replace(loop, body=general, steady=st.Steady(low, high, steady))


def _is_short(loop: st.For) -> bool:
    is_free = loop.kind is LoopKind.Serial and loop.partition is Partition.Auto
    is_small = type(loop.max) is Const and loop.min is ZERO and loop.max.value < _SHORT_LOOP
    return is_free and (is_small or _single_iteration(loop) is not None)


def _single_iteration(loop: st.For) -> tuple[Expr, Expr] | None:
    """A condition under which the loop runs once, and its variable's value then."""
    for end, other in ((loop.min, loop.max), (loop.max, loop.min)):
        if type(end) is Apply and end.op is Op.SELECT and end.args[1] is other:
            return end.args[0], other
    return None


class _Stripper:
    def __init__(self) -> None:
        self._memo: dict[Expr, Expr] = {}

    def expr(self, expr: Expr) -> Expr:
        return rewrite(expr, self._strip, self._memo, lambda node: node.traits & HAS_LIKELY)

    def body(self, body: st.Body) -> st.Body:
        return substitute(body, self.expr)

    @staticmethod
    def _strip(node: Expr, args: tuple[Expr, ...]) -> Expr:
        return args[0] if without_likely(node) is not node else s.rebuild(node, args)


def _is_likely(expr: Expr) -> bool:
    return any(without_likely(a) is not a for a in (expr.args if type(expr) is Linear else (expr,)))


class _Solver:
    """Builds a loop's steady body, and gathers the conditions under which it is right."""

    def __init__(self, loop: st.For, lanes: dict[Var, Span], is_thorough: bool) -> None:
        self._loop = loop
        self._is_thorough = is_thorough  # whether to take on the choices of inner loops too
        self._strip = _Stripper().expr
        self._memo: dict[Expr, Expr] = {}
        self._varying = dict(lanes)  # what a condition must hold for all values of
        self._unknown: set[Var] = set()
        for stmt in st.walk(loop.body):
            if isinstance(stmt, st.For) and (stmt.kind in _IN_LANES or self._is_thorough):
                self._varying[stmt.var] = Span(stmt.min, stmt.max)
            else:
                self._unknown.update(stmt.defines())
        self._bounds = Bounds(self._varying)
        loops = (it for it in st.walk(loop.body) if isinstance(it, st.For))
        self._threads = {it.var for it in loops if is_thread_loop(it)}
        self.facts = Facts(self._over_threads)  # what must hold in the steady state
        self._solvable: dict[Expr, bool] = {}

    def _over_threads(self, excess: Expr) -> Expr | None:
        """What holds for a whole block also clips no region that one of its threads computes."""
        return excess if self._threads.isdisjoint(excess.free) else self._highest(excess)

    def _highest(self, excess: Expr | None) -> Expr | None:
        # An inner loop's bounds may mention the loop around it.
        while excess and not excess.free.isdisjoint(self._varying):
            excess = self._bounds.highest(excess)
        return excess

    def solution(self) -> Solution | None:
        whole = Solution()
        for base, constant in self.facts.limits.items():
            part = solve(s.add(base, constant), self._loop.var)
            assert part is not None
            whole.include(part)
        return whole if self.facts.limits and whole.provided is not FALSE else None

    def body(self, body: st.Body) -> st.Body:
        result: list[st.Stmt] = []
        for stmt in body:
            if isinstance(stmt, st.For) and stmt.kind not in _IN_LANES and not self._is_thorough:
                result.append(stmt)
                continue
            once = _single_iteration(stmt) if isinstance(stmt, st.For) else None
            if isinstance(stmt, st.For) and once and self._assume(once[0], only_moving=False):
                result += self.body(substitute(stmt.body, s.Substitution({stmt.var: once[1]})))
                continue
            stmt = stmt.map(self._expr, self.body)
            if isinstance(stmt, st.If) and stmt.condition.traits & HAS_LIKELY:
                parts = s.operands(Op.AND, stmt.condition)
                kept = [
                    p for p in parts if not (_is_likely(p) and self._assume(p, only_moving=True))
                ]
                stmt = replace(stmt, condition=s.all_of(kept))
            result.append(stmt)
        return substitute(tuple(result), st.unchanged)

    def _expr(self, expr: Expr) -> Expr:
        return rewrite(expr, self._choose, self._memo, lambda node: node.traits & HAS_LIKELY)

    def _choose(self, node: Expr, args: tuple[Expr, ...]) -> Expr:
        if type(node) is Apply and node.op in (Op.MIN, Op.MAX, Op.SELECT):
            a, b = args[-2:]
            if _is_likely(a) != _is_likely(b):
                taken, other = (a, b) if _is_likely(a) else (b, a)
                if node.op is Op.SELECT:
                    condition = args[0] if taken is a else s.not_(args[0])
                elif taken.type.never_wraps:
                    low, high = (taken, other) if node.op is Op.MIN else (other, taken)
                    condition = s.le(self._strip(low), self._strip(high))
                else:
                    condition = FALSE
                if self._assume(condition, only_moving=node.op is not Op.SELECT):
                    return taken
        return s.resimplify(node, args)

    def _assume(self, condition: Expr, only_moving: bool) -> bool:
        """Make the steady state satisfy a condition, if we can tell where it holds."""
        condition, var = self._strip(condition), self._loop.var
        if condition is TRUE:
            return True
        if condition.traits or not self._unknown.isdisjoint(condition.free):
            return False
        # What stays the same throughout the loop is hoisted out of it anyway.
        if only_moving and var not in condition.free and condition.free.isdisjoint(self._varying):
            return False
        limits = []
        for excess in map(self._highest, _conjuncts(condition)):
            if excess is None or not excess.free.isdisjoint(self._unknown):
                return False
            base, _ = without_constant(excess)
            if base not in self._solvable:
                self._solvable[base] = solve(base, var) is not None
            if not self._solvable[base] or s.le(excess, 0) is FALSE:
                return False
            limits.append(excess)
        for limit in limits:
            self.facts.learn(limit)
        return True


def _conjuncts(condition: Expr) -> list[Expr | None]:
    """Each e such that the condition says `e <= 0`, with None for any other part."""
    parts: list[Expr | None] = []
    pending = s.operands(Op.AND, condition)
    for part in pending:
        negated = part.args[0] if type(part) is Apply and part.op is Op.NOT else None
        if type(negated) is Apply and negated.op is Op.OR:
            pending += map(s.not_, s.operands(Op.OR, negated))
        else:
            parts.append(as_at_most_zero(part))
    return parts
