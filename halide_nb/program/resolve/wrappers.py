"""Which wrapper or clone a consumer calls in place of a Func.

A wrapper made for a consumer comes before the one made for all. The choice is made again for the
wrapper itself, so `f.in_(g).in_(g)` is a chain.
"""

from __future__ import annotations

from collections.abc import Iterable

from halide_nb.ir.expr import Array
from halide_nb.program.diagnostics import refusal
from halide_nb.program.naming import Names
from halide_nb.program.schedule import Wrap


class Wrappers:
    """The `in_` and `clone_in` directives of a schedule."""

    def __init__(self, names: Names) -> None:
        self.names = names
        self.made_by: dict[Array, Wrap] = {}
        self.for_all: dict[Array, Wrap] = {}
        self.for_consumer: dict[Array, dict[Array, Wrap]] = {}

    def add(self, wrap: Wrap) -> None:
        self.made_by.setdefault(wrap.wrapper, wrap)
        name = self.names[wrap.func]
        if wrap.func in wrap.consumers:
            raise refusal(f"{name} cannot be wrapped or cloned in itself.", wrap.source)
        tables = {self.names[it]: self.for_consumer.setdefault(it, {}) for it in wrap.consumers}
        for consumer, table in (tables or {"all its consumers": self.for_all}).items():
            earlier = table.setdefault(wrap.func, wrap)
            if earlier.wrapper is not wrap.wrapper:
                reason = f"{name} already has a wrapper or a clone for {consumer}."
                raise refusal(reason, wrap.source, [self.spell(earlier.wrapper)])

    def spell(self, array: Array) -> str:
        """An expression for a Func that can be pasted into a schedule."""
        suffix = ""
        while wrap := self.made_by.get(array):
            consumers = ", ".join(self.names[it] for it in wrap.consumers)
            argument = f"[{consumers}]" if len(wrap.consumers) > 1 else consumers
            suffix = f".{'clone_in' if wrap.is_clone else 'in_'}({argument}){suffix}"
            array = wrap.func
        return self.names[array] + suffix

    def targets(self, consumer: Array, callees: Iterable[Array]) -> dict[Array, Array]:
        """What a consumer calls in place of those of its callees that are wrapped."""
        if not self.made_by:
            return {}
        custom = self.for_consumer.get(consumer, {})
        unused, targets = dict(custom), {}
        for callee in callees:
            target = callee
            while wrap := custom.get(target) or self._for_all(target, consumer):
                unused.pop(target, None)
                target = targets[callee] = wrap.wrapper
        for wrap in unused.values():
            name, wrapped = self.names[consumer], self.names[wrap.func]
            reads = ", ".join(sorted(self.names[it] for it in callees if it is not consumer))
            raise refusal(
                f"{wrapped} cannot be wrapped or cloned in {name}, which does not call it. "
                f"{name} calls: {reads or 'nothing'}.",
                wrap.source,
            )
        return targets

    def _for_all(self, func: Array, consumer: Array) -> Wrap | None:
        """A Func's own updates and wrappers, and their clones, go on calling it."""
        wrap = self.for_all.get(func)
        while wrap and consumer is not func:
            origin = self.made_by.get(consumer)
            if origin is None or (origin.func is not func and not origin.is_clone):
                return wrap
            consumer = origin.func
        return None
