"""The directives that say where a whole Func is computed and how it is stored."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

from halide_nb.errors import HalideError
from halide_nb.ir.expr import Call
from halide_nb.ir.kinds import MemoryType
from halide_nb.language.caller import expect, user_facing_methods, user_line
from halide_nb.language.expr import ExprLike, optional_node, size
from halide_nb.language.loop_level import LoopLevel, schedule_at
from halide_nb.language.records import Deferred, FuncRecord
from halide_nb.language.variables import LoopName, Var, loop_var, loop_vars
from halide_nb.program import schedule
from halide_nb.program.schedule import Place
from halide_nb.target import DeviceAPI

if TYPE_CHECKING:
    from halide_nb.language.func import Func

Placing = type[schedule.ComputeAt | schedule.StoreAt | schedule.HoistStorage]


@user_facing_methods
class EvictionKey:
    """A uint64 that labels what `memoize` caches, so that it can be dropped from the cache."""

    def __init__(self, key: ExprLike | None = None) -> None:
        self._key = optional_node(key)


@user_facing_methods
class FuncDirectives:
    """The part of Func that is about all of its stages at once."""

    _record: FuncRecord

    def _apply(self, directive: type[schedule.FuncDirective], *fields: Any, **named: Any) -> Self:
        record = self._record
        record.schedule(directive(*fields, **named, func=record.array, source=user_line()))
        return self

    def _place(self, directive: Placing, place: Func | LoopLevel, var: LoopName | None) -> Self:
        array, source = self._record.array, user_line()
        schedule_at(self._record, place, var, lambda at: directive(at, func=array, source=source))
        return self

    def compute_inline(self) -> Self:
        """Compute this Func wherever it is used, and store nothing. This is the default.

            for x: f[x] = x * x    f.compute_inline()    for x: g[x] = x * x + 1
            for x: g[x] = f[x] + 1          =>

        >>> rows.compute_root()
        >>> rows.compute_inline()
        """
        return self._apply(schedule.ComputeAt, Place.INLINE)

    def compute_root(self) -> Self:
        """Compute all that is needed of this Func once, before anything that uses it.

            for x: g[x] = x * x + 1    f.compute_root()    for x: f[x] = x * x
                                              =>           for x: g[x] = f[x] + 1

        >>> rows.compute_root()
        """
        return self._apply(schedule.ComputeAt, Place.ROOT)

    def compute_at(self, f: Func | LoopLevel, var: LoopName | None = None) -> Self:
        """Compute, in each iteration of a consumer's loop, just what that iteration needs.

            for y:                  f.compute_at(g, y)    for y:
                for x:                      =>                allocate f[width, 2]
                    g[x, y] = ...                             f[:, y : y + 2] = ...
                                                              g[:, y] = f[:, y] + f[:, y + 1]

        Further in, more stays in the cache and more is computed twice. It also takes a LoopLevel.

        >>> rows.compute_at(out, y)
        """
        return self._place(schedule.ComputeAt, f, var)

    def copy_to_device(self, device_api: DeviceAPI = DeviceAPI.Default_GPU) -> Self:
        """Store a wrapper on the host, so that only its region is sent to the kernels that read it.

        It goes at the root unless it is placed. The device is the target's.

        >>> src.in_().copy_to_device()
        """
        expect(device_api, DeviceAPI, "A device API")
        return self._store_copy("copy_to_device")

    def copy_to_host(self) -> Self:
        """Store a wrapper on the host, at the root unless it is placed.

        >>> src.in_().copy_to_host()
        """
        return self._store_copy("copy_to_host")

    def _store_copy(self, method: str) -> Self:
        function = self._record.defined("scheduled")
        values = [value for definition in function.definitions for value in definition.values]
        is_copy = all(isinstance(it, Call) and it.args == function.vars for it in values)
        if len(function.definitions) != 1 or not is_copy:
            name = function.array.name
            raise HalideError(
                f"{method} needs a plain copy, such as {name}.in_(), and {name} is not."
            )
        is_placed = any(
            isinstance(it, schedule.ComputeAt | Deferred) for _, it in self._record.directives
        )
        return self if is_placed else self.compute_root()

    def store_at(self, f: Func | LoopLevel, var: LoopName | None = None) -> Self:
        """Keep this Func's values at a loop outside the one where it is computed, to reuse them.

            for yo:                  f.store_at(g, yo)    for yo:
                for yi:                      =>               allocate f
                    allocate f                                for yi:
                    f[:, y : y + 2] = ...                         f[:, y + 1] = ...  # new rows

        It also takes a LoopLevel.

        >>> out.split(y, yo, yi, 16)
        >>> rows.compute_at(out, yi)
        >>> rows.store_at(out, yo)
        """
        return self._place(schedule.StoreAt, f, var)

    def store_root(self) -> Self:
        """Keep this Func's values outside all loops, so that later iterations reuse them.

            for y:                    f.store_root()    allocate f
                allocate f                  =>          for y:
                f[:, y : y + 2] = ...                       f[:, y + 1] = ...  # new rows

        >>> rows.compute_at(out, y)
        >>> rows.store_root()
        """
        return self._apply(schedule.StoreAt, Place.ROOT)

    def hoist_storage(self, f: Func | LoopLevel, var: LoopName | None = None) -> Self:
        """Allocate at an outer loop, reusing the memory but not the values.

            for yo:           f.hoist_storage(g, yo)    for yo:
                for yi:                 =>                  allocate f
                    allocate f                              for yi:
                    f[...] = ...                                f[...] = ...

        >>> out.split(y, yo, yi, 16)
        >>> rows.compute_at(out, yi)
        >>> rows.hoist_storage(out, yo)
        """
        return self._place(schedule.HoistStorage, f, var)

    def hoist_storage_root(self) -> Self:
        """Allocate once, outside all loops, reusing the memory but not the values.

            for y:            f.hoist_storage_root()    allocate f
                allocate f              =>              for y:

        >>> rows.compute_at(out, y)
        >>> rows.hoist_storage_root()
        """
        return self._apply(schedule.HoistStorage, Place.ROOT)

    def bound(self, var: Var, min: ExprLike, extent: ExprLike) -> Self:
        """Compute exactly this range of a dimension. It is an error if more is needed.

            for c in range(c_min, c_min + c_extent):    bound(c, 0, 3) =>    for c in range(3):

        A loop with a constant extent can be unrolled or vectorised whole.

        >>> rows.compute_root()
        >>> rows.bound(y, 0, 60)
        """
        first, count = (
            None if optional_node(end) is None else size(end, "A bound") for end in (min, extent)
        )
        return self._apply(schedule.Bound, loop_var(var), first, count)

    def bound_extent(self, var: Var, extent: ExprLike) -> Self:
        """Compute exactly this many points of a dimension, from wherever they are needed.

            for x in range(a, b):    bound_extent(x, 8) =>    for x in range(a, a + 8):

        >>> rows.compute_at(out, y)
        >>> rows.bound_extent(y, 4)
        """
        return self._apply(schedule.Bound, loop_var(var), None, size(extent, "An extent"))

    def align_bounds(self, var: Var, modulus: ExprLike, remainder: ExprLike = 0) -> Self:
        """Widen the computed range until both of its ends are `remainder` modulo `modulus`.

            for x in range(3, 9):    align_bounds(x, 4) =>    for x in range(0, 12):

        >>> rows.compute_at(out, y)
        >>> rows.align_bounds(y, 2)
        """
        numbers = size(modulus, "A modulus"), size(remainder, "A remainder")
        return self._apply(schedule.AlignBounds, loop_var(var), *numbers)

    def align_extent(self, var: Var, modulus: ExprLike) -> Self:
        """Lengthen the computed range until its extent is a multiple of `modulus`.

            for x in range(3, 9):    align_extent(x, 4) =>    for x in range(3, 11):

        >>> rows.compute_root()
        >>> rows.align_extent(y, 4)
        """
        return self._apply(schedule.AlignBounds, loop_var(var), size(modulus, "A modulus"), None)

    def reorder_storage(self, *vars: Var | Sequence[Var], dims: Sequence[Var] = ()) -> Self:
        """Lay these dimensions out in memory in this order, innermost first. Loops do not change.

        allocate f[width, height, 3]    reorder_storage(c, x, y) =>    allocate f[3, width, height]

        >>> rows.compute_root()
        >>> rows.reorder_storage(y, x)
        """
        return self._apply(schedule.ReorderStorage, loop_vars(vars or dims))

    def align_storage(self, dim: Var, alignment: ExprLike) -> Self:
        """Pad a dimension in memory to a multiple of `alignment`, so that each row is aligned.

            allocate f[30, height]    align_storage(x, 16) =>    allocate f[32, height]

        >>> rows.compute_root()
        >>> rows.align_storage(x, 48)
        """
        return self._apply(schedule.AlignStorage, loop_var(dim), size(alignment, "An alignment"))

    def bound_storage(self, dim: Var, extent: ExprLike) -> Self:
        """Allocate exactly this much of a dimension. It is an error if more is needed.

            allocate f[last - first + 1]    bound_storage(x, 16) =>    allocate f[16]

        >>> rows.compute_at(out, y)
        >>> rows.bound_storage(y, 4)
        """
        return self._apply(schedule.BoundStorage, loop_var(dim), size(extent, "An extent"))

    def fold_storage(self, dim: Var, extent: ExprLike, fold_forward: bool = True) -> Self:
        """Store a dimension as a ring of `extent` entries, for a loop that slides along it.

            allocate f[width, height]    fold_storage(y, 4)    allocate f[width, 4]
            for y: f[:, y] = ...                 =>            for y: f[:, y % 4] = ...

        >>> rows.store_root().compute_at(out, y)
        >>> rows.fold_storage(y, 4)
        """
        count = size(extent, "An extent")
        return self._apply(schedule.FoldStorage, loop_var(dim), count, bool(fold_forward))

    def store_in(self, memory_type: MemoryType) -> Self:
        """Choose the kind of memory. By default, what is small and of fixed size is on the stack.

            allocate f[n] in Heap    store_in(MemoryType.Stack) =>    allocate f[n] in Stack

        >>> rows.compute_at(out, y)
        >>> rows.store_in(hl.MemoryType.Heap)
        """
        return self._apply(schedule.StoreIn, expect(memory_type, MemoryType, "A kind of memory"))

    def async_(self) -> Self:
        """Compute this Func on a thread of its own, ahead of its consumer.

            for y:               f.async_()    fork:
                f[:, y] = ...        =>            for y: f[:, y] = ...; release
                g[:, y] = f[...]                   for y: acquire; g[:, y] = f[...]

        >>> rows.store_root().compute_at(out, y)
        >>> rows.async_()
        """
        return self._apply(schedule.Async)

    def ring_buffer(self, extent: ExprLike) -> Self:
        """Give hoisted storage several copies, so that an async producer can work ahead.

            allocate f[64]               ring_buffer(2)    allocate f[64, 2]
            for tile: f[:] = ...               =>          for tile: f[:, tile % 2] = ...

        >>> rows.compute_at(out, y).hoist_storage_root().async_()
        >>> rows.ring_buffer(2)
        """
        return self._apply(schedule.RingBuffer, size(extent, "The size of a ring buffer"))

    def memoize(self, eviction_key: EvictionKey | None = None) -> Self:
        """Keep this Func's values between runs, for as long as the Params that it uses are equal.

            for x: f[x] = ...    memoize() =>    if (params, bounds) not in cache:
                                                     for x: f[x] = ...

        >>> curve, out = hl.funcs("curve out")
        >>> curve[x] = hl.sqrt(x * gain)
        >>> out[x, y] = src[x, y] * curve[x]
        >>> curve.compute_root()
        >>> curve.memoize()
        """
        key = expect(eviction_key or EvictionKey(), EvictionKey, "An eviction key")._key
        return self._apply(schedule.Memoize, key)

    def trace_loads(self) -> Self:
        """Report each load from this Func: see `set_custom_trace`. An inlined Func has none.

        >>> rows.compute_root()
        >>> rows.trace_loads()
        """
        return self._apply(schedule.Trace, loads=True)

    def trace_stores(self) -> Self:
        """Report each store to this Func: see `set_custom_trace`. An inlined Func has none.

        >>> out.trace_stores()
        """
        return self._apply(schedule.Trace, stores=True)

    def trace_realizations(self) -> Self:
        """Report each region of this Func that is allocated, produced and consumed.

        >>> out.trace_realizations()
        """
        return self._apply(schedule.Trace, realizations=True)

    def add_trace_tag(self, trace_tag: str) -> Self:
        """Report this text at the start of a trace, for the tool that reads it.

        >>> out.trace_stores()
        >>> out.add_trace_tag("grey")
        """
        return self._apply(schedule.Trace, tags=(expect(trace_tag, str, "A trace tag"),))
